/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_ENCLAVE_EVENTS_H
#define _LWFP_ENCLAVE_EVENTS_H

#include <linux/sched/task_stack.h>

#include "types.h"

#ifdef CONFIG_LWFP_ENCLAVE
int lwfp_source_event_init(struct perf_event *event, enum lwfp_source source);
struct hlist_head *lwfp_source_events(enum lwfp_source source);
void lwfp_enclave_request_state(struct perf_event *event);
void lwfp_enclave_output_state(void);

/* A sample of @event is being taken, in any context. Returns true if it is of an enclave. */
static inline bool lwfp_enclave_sampled(struct perf_event *event)
{
	if (likely(!READ_ONCE(current->lwfp)) || !sgx_looks_like_aex(task_pt_regs(current)))
		return false;
	lwfp_enclave_request_state(event);
	return true;
}
#else
static inline int lwfp_source_event_init(struct perf_event *event, enum lwfp_source source)
{
	return -EOPNOTSUPP;
}

static inline struct hlist_head *lwfp_source_events(enum lwfp_source source)
{
	return NULL;
}

static inline bool lwfp_enclave_sampled(struct perf_event *event) { return false; }
#endif

#endif /* _LWFP_ENCLAVE_EVENTS_H */
