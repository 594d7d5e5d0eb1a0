/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BRIDGE_RECORD_H
#define PERF_NEE_BRIDGE_RECORD_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct nee_event_config {
	uint32_t type;
	uint64_t config;
};

/* What perf record has no option for. */
struct nee_record_extras {
	bool threads_only;	/* inherit into new threads, but not new processes */
	uint32_t stack_bytes;	/* to dump beside each callchain of frame pointers */
	bool arguments;		/* keep the raw data of the probes' events */
	bool enclave_states;	/* there is an enclave-state event */
	uint64_t exit_registers; /* a mask of those that show an enclave's exit, or zero */
	struct nee_event_config probe;	/* of any one probe */
	struct nee_event_config state;	/* of the enclave-state event */
};

/* Runs perf record, whose state is static: call it once, in a child. */
int nee_record(int argc, const char **argv, const struct nee_record_extras *extras);

/* The size that perf record takes --mmap-pages @text for, or zero if it refuses it. */
uint64_t nee_ring_bytes(const char *text);

/* The most frames that the kernel puts in a callchain. */
uint32_t nee_callchain_frames(void);

/* Whether rings are exempt from RLIMIT_MEMLOCK. */
bool nee_may_lock_memory(void);

#ifdef __cplusplus
}
#endif

#endif
