// SPDX-License-Identifier: GPL-2.0
/*
 * Refuses to open what is in or beneath a folder called "nee-private". Its profile
 * shows that the time goes into the probe reads, of which each level takes three.
 *
 *	perf nee record -g --bpf file_policy.bpf.o -- grep -r needle /usr/include
 *
 * The kernel needs CONFIG_BPF_LSM, and "bpf" in its list of security modules.
 */
#include <linux/bpf.h>
#include <linux/errno.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define PRIVATE		"nee-private"
#define MAX_LEVELS	16

/* Only the members that are used. libbpf finds where the running kernel has them. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct path f_path;
};

#pragma clang attribute pop

__u64 checked, refused;

static __always_inline int is_private(const struct dentry *dentry)
{
	char name[sizeof(PRIVATE) + 1] = {};

	bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(dentry, d_name.name));
	for (int i = 0; i < sizeof(PRIVATE); i++) {
		if (name[i] != PRIVATE[i])
			return 0;
	}
	return 1;
}

SEC("lsm/file_open")
int BPF_PROG(check_folders, struct file *file)
{
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);

	__sync_fetch_and_add(&checked, 1);
	for (int level = 0; level < MAX_LEVELS; level++) {
		struct dentry *parent = BPF_CORE_READ(dentry, d_parent);

		if (parent == dentry)
			break;
		if (is_private(parent)) {
			__sync_fetch_and_add(&refused, 1);
			return -EPERM;
		}
		dentry = parent;
	}
	return 0;
}

/* A program that is in a program array is not attached by itself. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, int (void *));
} rules SEC(".maps") = { .values = { (void *)check_folders } };

SEC("lsm/file_open")
int BPF_PROG(apply_rules, struct file *file, int earlier_verdict)
{
	if (earlier_verdict)
		return -EPERM;
	bpf_tail_call(ctx, &rules, 0);
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
