// SPDX-License-Identifier: GPL-2.0
/* Counts what the sockets of a cgroup do, and allows it all. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

long connects, established, datagrams;

SEC("cgroup/connect4")
int on_connect(struct bpf_sock_addr *address)
{
	__sync_fetch_and_add(&connects, 1);
	return 1;
}

SEC("sockops")
int on_operation(struct bpf_sock_ops *operation)
{
	if (operation->op == BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB)
		__sync_fetch_and_add(&established, 1);
	return 1;
}

SEC("cgroup/sendmsg4")
int on_send(struct bpf_sock_addr *address)
{
	__sync_fetch_and_add(&datagrams, 1);
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
