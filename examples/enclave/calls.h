/* SPDX-License-Identifier: GPL-2.0 */
/* The calls between the example's loader and its enclave. */
#ifndef CALLS_H
#define CALLS_H

#include <stdint.h>

#define BATCH_SIZE	100

/* The ecalls take one of these, in the host's memory, and return their result. */
struct job {
	uint64_t seed;
	/* The enclave adds its calls of check_account(), derive_key() or any one rule. */
	uint64_t calls;
	uint64_t batch[BATCH_SIZE];
};

enum ecall {
	ECALL_AUDIT,
	ECALL_SPLIT,
	ECALL_SCREEN,
};

enum ocall {
	/* Fills the batch of the job that it is given. */
	OCALL_FETCH_BATCH,
};

#endif
