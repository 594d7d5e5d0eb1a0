// SPDX-License-Identifier: GPL-2.0
/*
 * The exception entry code can be neither traced nor probed, so traps are counted
 * one step later. A breakpoint either is taken by LWFP or, like a debug exception,
 * goes down the die chain, whose first member sees them all.
 */
#include "helpers.h"

static int open_kprobe(const char *function)
{
	struct perf_event_attr attr = { pmu_type("kprobe"), .kprobe_func = (long)function };

	return open_event(attr, 0, -1);
}

long count_traps(void (*batch)(const void *, long), const void *argument, long times)
{
	int counters[] = {
		open_kprobe("__lwfp_trap"),
		open_kprobe("hw_breakpoint_exceptions_notify"),
		open_tracepoint("exceptions/page_fault_user"),
		open_tracepoint("raw_syscalls/sys_enter"),
	};
	const int nr = ARRAY_SIZE(counters);
	long totals[3];

	/* The first pass faults everything in, and the second finds what reading costs. */
	for (int pass = 0; pass < 3; pass++) {
		if (pass != 1)
			batch(argument, pass ? times : 1);
		totals[pass] = 0;
		for (int i = 0; i < nr; i++)
			totals[pass] += hits(counters[i]);
	}
	for (int i = 0; i < nr; i++)
		close(counters[i]);
	return (totals[2] - totals[1]) - (totals[1] - totals[0]);
}
