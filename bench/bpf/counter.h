/* SPDX-License-Identifier: GPL-2.0 */
/* A per-CPU counter on each function of loop.c, in the sections that start with PLACE. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} hits SEC(".maps");

static __always_inline int count(void)
{
	const __u32 only = 0;
	__u64 *value = bpf_map_lookup_elem(&hits, &only);

	if (value)
		++*value;
	return 0;
}

#define COUNT_ON(name) SEC(PLACE #name) int count_##name(void *ctx) { return count(); }

COUNT_ON(on_nop)
COUNT_ON(on_push)
COUNT_ON(on_mov)

char LICENSE[] SEC("license") = "GPL";
