/* SPDX-License-Identifier: GPL-2.0 */
/*
 * For SEC("elwfp/NAME") programs: the values of a --fetch on the same probe. This
 * is the way to memory that is in an enclave or paged out, which no helper reaches.
 */
#ifndef LWFP_BPF_H
#define LWFP_BPF_H

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/ptrace.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* As struct lwfp_hit, which follows the registers and its own size. */
struct lwfp_bpf_hit {
	__u64 cookie;
	__u32 nr;
	__u32 faults;
	__u64 values[];
};

static __always_inline const struct lwfp_bpf_hit *lwfp_hit(const struct pt_regs *ctx)
{
	return (const void *)(ctx + 1) + sizeof(__u64);
}

/* Returns zero, -ENOENT if there is no such value, or -EFAULT if it could not be read. */
static __always_inline long lwfp_value(const struct pt_regs *ctx, __u32 index, __u64 *value)
{
	struct lwfp_bpf_hit hit;

	*value = 0;
	if (bpf_probe_read_kernel(&hit, sizeof(hit), lwfp_hit(ctx)) || index >= hit.nr)
		return -ENOENT;
	if (hit.faults >> index & 1)
		return -EFAULT;
	return bpf_probe_read_kernel(value, sizeof(*value), &lwfp_hit(ctx)->values[index]);
}

/* Copies a string or an array, cut short to leave room for a NUL. Returns as above. */
static __always_inline long lwfp_string(const struct pt_regs *ctx, __u32 index, char *text,
					const __u64 size)
{
	__u64 place, length;
	long err = lwfp_value(ctx, index, &place);

	bpf_probe_read_kernel(text, size, NULL); /* fails, and so clears it */
	if (err)
		return err;
	length = place >> 32;
	barrier_var(length);
	if (length > size - 1)
		length = size - 1;
	return bpf_probe_read_kernel(text, length, (const void *)lwfp_hit(ctx) + (__u32)place);
}

#endif
