// SPDX-License-Identifier: GPL-2.0
/* For the loader of examples/enclave. */
#include "runtime/runtime.h"
#include "calls.h"
#include "guarded.h"

HIDDEN unsigned short test_places_semaphore __attribute__((section(".probes")));

#undef STAP_SDT_ARG_CONSTRAINT
#define STAP_SDT_ARG_CONSTRAINT xm

/* A vector register and the stack are the enclave's, and the job is the host's. */
static __attribute__((noipa)) void show_places(double in_vector, struct job *job)
{
	volatile int on_stack = -5;

	STAP_PROBE3(test, places, in_vector, on_stack, job->calls);
}

long enclave_main(long ecall, void *argument, unsigned long *interrupted)
{
	struct job *job = argument;

	(void)ecall;
	if (interrupted)
		return -1;
	job->calls += fire(3);
	show_places(2.5, job);
	return 0;
}
