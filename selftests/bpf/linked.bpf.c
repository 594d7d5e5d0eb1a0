// SPDX-License-Identifier: GPL-2.0
/* Two programs on one probe, which use what has to survive their being linked into another. */
#include "lwfp.bpf.h"

long shades, reds, absent, loops, stacks, cookies;

__noinline int add_shade(int shade)
{
	shades += shade;
	return 0;
}

static long count_loop(__u32 index, void *unused)
{
	loops++;
	return 0;
}

SEC("elwfp/paint")
int by_registers(struct pt_regs *ctx)
{
	__u64 shade, frames[2];

	bpf_probe_read_kernel(&shade, sizeof(shade), &PT_REGS_PARM1(ctx));
	add_shade(shade);
	bpf_loop(3, count_loop, NULL, 0);
	stacks += bpf_get_stack(ctx, frames, sizeof(frames), BPF_F_USER_STACK) > 0 &&
		  frames[0] == PT_REGS_IP(ctx);
	return (int)shade != 0;
}

SEC("elwfp/paint")
int by_fetch(struct pt_regs *ctx)
{
	char colour[8];
	__u64 value;

	cookies += bpf_get_attach_cookie(ctx);
	absent += lwfp_value(ctx, 1, &value) == -ENOENT;
	if (lwfp_string(ctx, 0, colour, sizeof(colour)) || colour[0] != 'r')
		return 0;
	reds++;
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
