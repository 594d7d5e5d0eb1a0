/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_OUTPUT_H
#define _LWFP_OUTPUT_H

#include "types.h"

void lwfp_choose_output(struct perf_event *event);
void lwfp_sample(struct perf_event *event, struct pt_regs *regs, struct perf_raw_record *raw);

/* Count one occurrence in the events of a CPU's list. Interrupts are off. */
static __always_inline void lwfp_count_events(struct hlist_head *events, struct pt_regs *regs,
					      struct perf_raw_record *raw)
{
	struct perf_event *event;

	hlist_for_each_entry(event, events, hlist_entry) {
		if (unlikely(event->hw.state))
			continue;
		local64_inc(&event->count);
		if (is_sampling_event(event))
			lwfp_sample(event, regs, raw);
	}
}

#endif /* _LWFP_OUTPUT_H */
