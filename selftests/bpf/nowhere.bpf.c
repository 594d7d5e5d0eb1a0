// SPDX-License-Identifier: GPL-2.0
#include "lwfp.bpf.h"

SEC("tracepoint/syscalls/sys_enter_nothing")
int never(void *ctx)
{
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
