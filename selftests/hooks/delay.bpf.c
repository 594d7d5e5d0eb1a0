// SPDX-License-Identifier: GPL-2.0
/* Makes each getppid wait for 200 us, and each twentieth for 3 ms. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

__u64 runs;

static long wait_until(__u32 index, __u64 *end)
{
	return bpf_ktime_get_ns() >= *end;
}

SEC("tracepoint/syscalls/sys_enter_getppid")
int delay_every_getppid(void *context)
{
	__u64 end = bpf_ktime_get_ns() + (++runs % 20 ? 200000 : 3000000);

	bpf_loop(1 << 23, wait_until, &end, 0);
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
