// SPDX-License-Identifier: GPL-2.0
/* On the enclave of selftests/usdt: a vector register, its stack and the host's memory. */
#include <stdbool.h>
#include "lwfp.bpf.h"
#include <bpf/usdt.bpf.h>

union {
	long bits;
	double number;
} vector;
long stack, host;

SEC("usdt/test:places")
int BPF_USDT(on_places, long in_vector, long on_stack, long in_host)
{
	vector.bits = in_vector;
	stack = on_stack;
	host = in_host;
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
