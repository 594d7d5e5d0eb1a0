// SPDX-License-Identifier: GPL-2.0
/* Counts an interface's packets, under each spelling of a tc section. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_helpers.h>

/* Only a packet that has been received has an ingress interface. */
#define COUNTER(section, name, received)				\
	long name;							\
	SEC(section)							\
	int count_##name(struct __sk_buff *packet)			\
	{								\
		if (!!packet->ingress_ifindex == (received))		\
			__sync_fetch_and_add(&name, 1);			\
		return TC_ACT_UNSPEC;					\
	}

COUNTER("tc", plain, 1)
COUNTER("tcx/ingress", in, 1)
COUNTER("tc/egress", out, 0)

char LICENSE[] SEC("license") = "GPL";
