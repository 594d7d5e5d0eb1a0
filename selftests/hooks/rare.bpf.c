// SPDX-License-Identifier: GPL-2.0
/* Holds every tenth packet for 100 us, which is 10 us a packet on average. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

__u64 packets;

static long wait_until(__u32 index, __u64 *end)
{
	return bpf_ktime_get_ns() >= *end;
}

SEC("xdp")
int delay_a_few(struct xdp_md *packet)
{
	if (++packets % 10 == 0) {
		__u64 end = bpf_ktime_get_ns() + 100000;

		bpf_loop(1 << 23, wait_until, &end, 0);
	}
	return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
