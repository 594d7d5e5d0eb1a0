// SPDX-License-Identifier: GPL-2.0
/* The enclave that the tests try things on. */

#include "runtime/protocol.h"
#include "runtime/runtime.h"
#include "sdm.h"
#include "subject.h"

/* Counts in a register, in an SSE register and on the stack, and watches FS. */
static long spin(struct spin *spin)
{
	const long __seg_fs *thread_page = (void __seg_fs *)THREAD_SSA_FRAME_SIZE;
	unsigned long on_stack = 0;
	long frame_size = *thread_page;
	unsigned long laps = 0;
	double in_sse = 0;

	while (!spin->stop && *thread_page == frame_size) {
		in_sse++;
		/* This also makes FS be read again. */
		asm volatile("incq %0" : "+m" (on_stack) : : "memory");
		spin->laps = ++laps;
	}
	return spin->stop && laps == on_stack && laps == in_sse;
}

long enclave_main(long ecall, void *argument, unsigned long *interrupted)
{
	long number = (long)argument;

	switch (ecall) {
	case ECALL_RUN:
		return snippets[number].run();
	case ECALL_SITE:
		return snippets[number].site;
	case ECALL_AFTER_SITE:
		return snippets[number].after_site;
	case ECALL_LOAD:
		return *(long *)argument;
	case ECALL_INCREMENT:
		return __atomic_add_fetch((long *)argument, 1, __ATOMIC_RELAXED);
	case ECALL_SKIP:
		return interrupted[GPR_RIP / sizeof(*interrupted)] += number;
	case ECALL_SPIN:
		return spin(argument);
	case ECALL_OCALL:
		return enclave_ocall(0, argument);
	default:
		return ((long (*)(void *))ecall)(argument);
	}
}
