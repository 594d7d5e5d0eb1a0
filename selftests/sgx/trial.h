/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Runs a snippet in an enclave from a random state, on the bare CPU and then under
 * a probe, and compares all that it can have changed. The state goes in and comes
 * out through the SSA, since invalid opcodes surround the snippet.
 *
 * At the start rbx points into a window of the enclave's memory, and rsi into one
 * of the host's, each WINDOW / 2 bytes before a read-only page that a page with no
 * access follows. rsp is in the enclave's window.
 */
#ifndef SGX_TRIAL_H
#define SGX_TRIAL_H

#include "../lwfp/lib/compare.h"
#include "probed.h"

#define WINDOW		256
#define SITE_OFFSET	256
/* From the site to where rbx points */
#define WINDOW_DISTANCE	(2 * PAGE - WINDOW / 2 - SITE_OFFSET)

struct enclave_trial {
	struct snippet snippet;
	/* Each from another state; two if zero. */
	int runs;
	/* The exception that the instruction must raise, if any. */
	int vector;
	bool may_fault;
	bool may_be_refused;
	/* Only the CPU can run it in this state, so its site must end, and say so. */
	bool ends_site;
	/* Flags that the architecture leaves open. */
	long undefined;
};

/* Logs the first difference, if there is one. */
bool same_in_enclave(struct enclave_trial trial);

#endif
