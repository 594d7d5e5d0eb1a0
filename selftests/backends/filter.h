/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_BACKENDS_FILTER_H
#define SELFTESTS_BACKENDS_FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

/* A seccomp filter that kills the process for one system call. It may be installed at once. */
static inline const struct sock_fprog *filter_against(long call)
{
	static struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	static const struct sock_fprog filter = { 4, code };

	code[1].k = call;
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return &filter;
}

#endif
