/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Runs a snippet from a chosen state, on the bare CPU and then under a probe,
 * and compares all that it can have changed. The arena is two pages of hlt with
 * the snippet among them, a page of data, a page of stack and a guard page, so
 * every run ends in a signal whose frame holds the registers.
 *
 * At the start rbx, rsi and rdi point into the data and rsp into the stack; the
 * other registers, the vectors and the memory are random.
 */
#ifndef LWFP_COMPARE_H
#define LWFP_COMPARE_H

#include "helpers.h"

/* Operands: an aligned place in the data, and one in the guard page. */
#define DATA	"[rip + " SITE " + 0x2000]"
#define GUARD	"[rip + " SITE " + 0x4000]"

#define FLAG_CF	0x001
#define FLAG_PF	0x004
#define FLAG_AF	0x010
#define FLAG_ZF	0x040
#define FLAG_SF	0x080
#define FLAG_OF	0x800
/* Their combinations */
#define ALL_FLAGS	64

struct trial {
	struct snippet snippet;
	/* The site's offset in the arena; the middle of the first page if zero. */
	long offset;
	/* Runs, each from another state; a few if zero. At most ALL_FLAGS, which cover those. */
	int runs;
	/* The signal that the instruction must raise, if any. */
	int signal;
	/* The instruction may fault or not, as the state has it. */
	bool may_fault;
	/* If set, the kernel may call it invalid; this counts those that the CPU does not. */
	long *refusals;
};

/* Logs the first difference, if there is one. */
bool same_with_probe(struct trial trial);

/*
 * Any instruction whose result depends only on the state above, valid or not. Its
 * memory operand is within 64 bytes of rbx, rsi or rsp, or of @data_distance bytes
 * past its start, and a branch goes at most 200 bytes. See forms.c.
 */
#define MAX_FORM	16
struct snippet random_form(__u8 *bytes, long data_distance);

#endif /* LWFP_COMPARE_H */
