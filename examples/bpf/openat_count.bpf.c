// SPDX-License-Identifier: GPL-2.0
/*
 * Counts openat() by process name.
 *
 *	perf nee stat -a --bpf openat_count.bpf.o -- sleep 5
 */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define NAME_BYTES 16

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 1024);
	__type(key, char[NAME_BYTES]);
	__type(value, __u64);
} opens SEC(".maps");

SEC("tracepoint/syscalls/sys_enter_openat")
int count_openat(void *ctx)
{
	const __u64 zero = 0;
	char name[NAME_BYTES];
	__u64 *count;

	bpf_get_current_comm(name, sizeof(name));
	bpf_map_update_elem(&opens, name, &zero, BPF_NOEXIST);
	count = bpf_map_lookup_elem(&opens, name);
	if (count)
		++*count;
	/* Zero would hide the call from every perf event. */
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
