// SPDX-License-Identifier: GPL-2.0
/* Sums a USDT probe's arguments with libbpf's own macros, and keeps one hit in four. */
#include <stdbool.h>
#include "lwfp.bpf.h"
#include <bpf/usdt.bpf.h>

long sums[3];
int arguments;

SEC("usdt/caller:tick")
int BPF_USDT(on_tick, long index, long step, long first_step)
{
	sums[0] += index;
	sums[1] += step;
	sums[2] += first_step;
	arguments = bpf_usdt_arg_cnt(ctx);
	return index == 3;
}

char LICENSE[] SEC("license") = "GPL";
