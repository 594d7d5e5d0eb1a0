// SPDX-License-Identifier: GPL-2.0
/* Takes its verdict from a map. All its maps ask to be pinned. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} verdict SEC(".maps");

SEC("xdp")
int first(struct xdp_md *packet);
SEC("xdp")
int second(struct xdp_md *packet);

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__array(values, int(struct xdp_md *));
} steps SEC(".maps") = { .values = { second } };

int first(struct xdp_md *packet)
{
	bpf_tail_call(packet, &steps, 0);
	return XDP_REDIRECT;
}

int second(struct xdp_md *packet)
{
	__u32 key = 0, *chosen = bpf_map_lookup_elem(&verdict, &key);

	return chosen && *chosen ? *chosen : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
