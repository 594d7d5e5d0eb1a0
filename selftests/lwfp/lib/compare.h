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

struct trial {
	struct snippet snippet;
	/* The site's offset in the arena; the middle of the first page if zero. */
	long offset;
	/* Runs, each from another state; a few if zero. 64 cover all arithmetic flags. */
	int runs;
	/* The signal that the instruction must raise, if any. */
	int signal;
	/* The instruction may fault or not, as the state has it. */
	bool may_fault;
};

/* Logs the first difference, if there is one. */
bool same_with_probe(struct trial trial);
/* Seeded, and partial to the values at which flags change. */
__u64 random_operand(void);

#endif /* LWFP_COMPARE_H */
