// SPDX-License-Identifier: GPL-2.0
/* Turns on seccomp without the C library, as a sandbox with its own system calls does. */
#include <sys/syscall.h>

#include "filter.h"

static __attribute__((noinline)) long bare_call(long number, long first, long second, long third)
{
	long result;

	asm volatile("syscall"
		     : "=a"(result)
		     : "a"(number), "D"(first), "S"(second), "d"(third)
		     : "rcx", "r11", "memory");
	return result;
}

long confine(long call)
{
#ifdef BY_PRCTL
	return bare_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)filter_against(call));
#else
	return bare_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)filter_against(call));
#endif
}
