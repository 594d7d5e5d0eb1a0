// SPDX-License-Identifier: GPL-2.0
/*
 * Drops IPv4 UDP to the discard port, and counts it.
 *
 *	perf nee stat --bpf xdp_drop.bpf.o --interface lo -- \
 *		bash -c 'echo hello >/dev/udp/127.0.0.1/9'
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define PORT		9
#define FRAGMENT_OFFSET	0x1fff

struct traffic {
	__u64 packets;
	__u64 bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct traffic);
} dropped SEC(".maps");

SEC("xdp")
int drop_udp(struct xdp_md *ctx)
{
	void *start = (void *)(long)ctx->data, *end = (void *)(long)ctx->data_end;
	struct ethhdr *ethernet = start;
	struct iphdr *ip = (void *)(ethernet + 1);
	struct traffic *traffic;
	const __u32 only = 0;
	struct udphdr *udp;

	if ((void *)(ip + 1) > end || ethernet->h_proto != bpf_htons(ETH_P_IP) ||
	    ip->protocol != IPPROTO_UDP || ip->frag_off & bpf_htons(FRAGMENT_OFFSET))
		return XDP_PASS;

	udp = (void *)ip + ip->ihl * 4;
#ifndef WITHOUT_BOUNDS_CHECK
	if ((void *)(udp + 1) > end)
		return XDP_PASS;
#endif
	if (udp->dest != bpf_htons(PORT))
		return XDP_PASS;

	traffic = bpf_map_lookup_elem(&dropped, &only);
	if (traffic) {
		traffic->packets++;
		traffic->bytes += end - start;
	}
	return XDP_DROP;
}

char LICENSE[] SEC("license") = "GPL";
