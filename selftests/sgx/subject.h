/* SPDX-License-Identifier: GPL-2.0 */
/* The calls into subject.elf, the enclave that the tests try things on. */
#ifndef SGX_SUBJECT_H
#define SGX_SUBJECT_H

/*
 * A snippet puts MARK(n) in the n-th register of GPRSGX other than RSP, and
 * MARK(XMM_MARK) in XMM0. It sets CF, runs one instruction, its site, and
 * returns the sum of those registers and CF.
 */
#define MARK(n)		(0x0101010101010101 * ((n) + 16))
#define XMM_MARK	16

#ifndef __ASSEMBLER__

/* In the order of snippets.S. */
enum snippet_number {
	SNIPPET_NOP,
	SNIPPET_INT3,
	SNIPPET_UD2,
	SNIPPET_SYSCALL,
	SNIPPET_INT_80,
	SNIPPET_INT_3,
	SNIPPET_INT_4,
	SNIPPET_PORT_IN,
	SNIPPET_DIVIDE,
	SNIPPET_BAD_ENCLU,
	SNIPPET_AVX,
	/* Jumps to itself. */
	SNIPPET_LOOP,
};

struct snippet_code {
	long (*run)(void);
	long site;
	long after_site;
};

extern const struct snippet_code snippets[];

enum subject_ecall {
	/* These take a snippet. */
	ECALL_RUN,
	ECALL_SITE,
	ECALL_AFTER_SITE,
	/* These take an address. */
	ECALL_LOAD,
	ECALL_INCREMENT,
	/* Adds its argument to the RIP of the interrupted frame. */
	ECALL_SKIP,
	/* Takes a struct spin; returns true if its state came through whole. */
	ECALL_SPIN,
	/* Returns the result of an ocall with the same argument. */
	ECALL_OCALL,
	/* Any other number is the address of a function to call. */
};

struct spin {
	_Atomic unsigned long laps;
	_Atomic int stop;
};

#endif
#endif
