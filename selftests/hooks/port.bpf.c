// SPDX-License-Identifier: GPL-2.0
/* Drops IPv4 packets whose UDP header, after no options, is for port 4242. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define PORT_OFFSET 36

SEC("xdp")
int drop_one_port(struct xdp_md *packet)
{
	__u8 *port = (__u8 *)(long)packet->data + PORT_OFFSET;

	if (port + 2 > (__u8 *)(long)packet->data_end)
		return XDP_PASS;
	return (port[0] << 8 | port[1]) == 4242 ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
