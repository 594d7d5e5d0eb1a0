// SPDX-License-Identifier: GPL-2.0
/* A program on a probe that leaves the verdict to a tail call. */
#include "lwfp.bpf.h"

SEC("kprobe")
int BPF_KPROBE(judge, int shade)
{
	return shade < 0;
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, int (struct pt_regs *));
} stages SEC(".maps") = { .values = { judge } };

SEC("elwfp/paint")
int on_paint(struct pt_regs *ctx)
{
	bpf_tail_call(ctx, &stages, 0);
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
