/* SPDX-License-Identifier: GPL-2.0 */
/* Functions to probe, by their first instruction, and the time that a call of one takes. */
#ifndef BENCH_CALLS_H
#define BENCH_CALLS_H

#include <limits.h>
#include <time.h>

#define SECOND		1000000000L
#define BATCHES		5
#define BATCH		200

#define FUNCTION(name, start)							\
	__attribute__((naked, noipa)) long name(long a, long b)			\
	{ asm(start "; lea (%rdi, %rsi), %rax; ret"); }

FUNCTION(on_nop, "nop")
FUNCTION(on_push, "push %rbp; pop %rbp")
FUNCTION(on_mov, "mov %rdi, %rax")

static inline long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

/* The least of a few batches, since first use and other tasks only ever add. */
static inline long cost_of(long (*function)(long, long))
{
	long least = LONG_MAX;

	for (int batch = 0; batch < BATCHES; batch++) {
		long start = now(), each;

		for (long call = 0; call < BATCH; call++)
			function(call, -7);
		each = (now() - start) / BATCH;
		if (each < least)
			least = each;
	}
	return least;
}

#endif /* BENCH_CALLS_H */
