// SPDX-License-Identifier: GPL-2.0
/* Counts getsid(), which little else calls, on every kind of kernel hook. */
#include "lwfp.bpf.h"

#define GETSID 124

enum hook { TRACEPOINT, RAW_TRACEPOINT, KPROBE, KRETPROBE, FENTRY, FEXIT, LSM, HOOKS };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, HOOKS);
	__type(key, enum hook);
	__type(value, __u64);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} runs SEC(".maps");

static __always_inline int count(enum hook hook)
{
	__u64 *value = bpf_map_lookup_elem(&runs, &hook);

	if (value)
		++*value;
	return 0;
}

#define COUNT_ON(section, hook) SEC(section) int on_##hook(void *ctx) { return count(hook); }

COUNT_ON("tracepoint/syscalls/sys_enter_getsid", TRACEPOINT)
COUNT_ON("kprobe/__x64_sys_getsid", KPROBE)
COUNT_ON("kretprobe/__x64_sys_getsid", KRETPROBE)
COUNT_ON("fentry/__x64_sys_getsid", FENTRY)
COUNT_ON("fexit/__x64_sys_getsid", FEXIT)
COUNT_ON("lsm/task_getsid", LSM)

SEC("raw_tracepoint/sys_enter")
int BPF_PROG(on_any_call, void *regs, long number)
{
	return number == GETSID ? count(RAW_TRACEPOINT) : 0;
}

SEC("xdp/lo")
int on_packet(struct xdp_md *ctx)
{
	return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
