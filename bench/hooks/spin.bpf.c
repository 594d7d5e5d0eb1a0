// SPDX-License-Identifier: GPL-2.0
/* Runs STEPS more instructions on each getppid, or each packet, than with STEPS=0. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#ifdef ON_PACKETS
#define HOOK "xdp"
#define VERDICT XDP_PASS
#else
#define HOOK "tracepoint/syscalls/sys_enter_getppid"
#define VERDICT 0
#endif

SEC(HOOK)
int spin(void *context)
{
	long value = 0;

	/* Each becomes one x86 instruction. The kernel refuses a line of source that has none. */
	asm volatile(".rept %1\n%0 += 1\n.endr" : "+r"(value) : "i"(STEPS + 1));
	return VERDICT;
}

char LICENSE[] SEC("license") = "GPL";
