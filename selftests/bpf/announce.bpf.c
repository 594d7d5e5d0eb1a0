// SPDX-License-Identifier: GPL-2.0
/* Writes to a ring buffer from hooks of the kernel's, and from a tail call. */
#include "lwfp.bpf.h"

enum hook { TRACEPOINT, TAIL_CALL, FENTRY, LSM, XDP };

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
	__type(value, enum hook);
} hooks SEC(".maps");

static __always_inline void announce(enum hook hook)
{
	bpf_ringbuf_output(&hooks, &hook, sizeof(hook), 0);
}

SEC("tracepoint")
int in_tail_call(void *ctx)
{
	announce(TAIL_CALL);
	return 1;
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, int (void *));
} stages SEC(".maps") = { .values = { in_tail_call } };

SEC("tracepoint/syscalls/sys_enter_getsid")
int on_tracepoint(void *ctx)
{
	announce(TRACEPOINT);
	bpf_tail_call(ctx, &stages, 0);
	return 1;
}

SEC("fentry/__x64_sys_getsid")
int on_fentry(void *ctx)
{
	announce(FENTRY);
	return 0;
}

SEC("lsm/task_getsid")
int on_lsm(void *ctx)
{
	announce(LSM);
	return 0;
}

SEC("xdp/lo")
int on_packet(void *ctx)
{
	announce(XDP);
	return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
