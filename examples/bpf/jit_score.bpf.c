// SPDX-License-Identifier: GPL-2.0
/*
 * Runs at each call of score(), a JavaScript function that V8 has compiled. It sums
 * the argument, and keeps only the hits for which that is a multiple of 100.
 *
 *	perf nee trace --bpf jit_score.bpf.o -- ../node/run score.js
 */
#include "lwfp.bpf.h"

struct totals {
	__u64 calls;
	__s64 items;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct totals);
} scored SEC(".maps");

SEC("elwfp/score")
int on_score(struct pt_regs *ctx)
{
	/* V8 passes arguments on the stack, above the return address and "this". */
	const __s64 *arguments = (const __s64 *)PT_REGS_SP(ctx) + 2;
	const __u32 only = 0;
	struct totals *totals = bpf_map_lookup_elem(&scored, &only);
	__s64 item;

	if (!totals || bpf_probe_read_user(&item, sizeof(item), arguments))
		return 0;
	/* A small integer is kept in the upper half of its word. */
	item >>= 32;
	totals->calls++;
	totals->items += item;
	return (__u64)item % 100 == 0;
}

char LICENSE[] SEC("license") = "GPL";
