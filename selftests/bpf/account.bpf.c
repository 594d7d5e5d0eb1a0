// SPDX-License-Identifier: GPL-2.0
/* On the example enclave: a register, and memory that only a --fetch can reach. */
#include "lwfp.bpf.h"

long calls, positions, fetched, absent;
char magic[8];

SEC("elwfp/check_account")
int BPF_KPROBE(on_check, unsigned long position)
{
	__u64 value;

	calls++;
	positions += position;
	/* The return address, which is in the enclave's next function. */
	fetched += !lwfp_value(ctx, 0, &value) && value - PT_REGS_IP(ctx) < 4096;
	lwfp_string(ctx, 1, magic, sizeof(magic));
	absent += lwfp_value(ctx, 2, &value) == -ENOENT;
	return position < 10;
}

char LICENSE[] SEC("license") = "GPL";
