// SPDX-License-Identifier: GPL-2.0
/* Empty programs on two of bench's system calls, and not on the third. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

SEC("tracepoint/syscalls/sys_enter_openat")
int on_openat(void *context)
{
	return 0;
}

SEC("tracepoint/syscalls/sys_enter_read")
int on_read(void *context)
{
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
