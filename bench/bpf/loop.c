// SPDX-License-Identifier: GPL-2.0
/* Prints the nanoseconds that a call of each function takes, and then its number of calls. */
#include <stdio.h>
#include <time.h>

#define BATCHES	5
#define CALLS	200

#define FUNCTION(name, body) __attribute__((naked, noipa)) void name(void) { asm(body "; ret"); }

FUNCTION(on_nop, "nop")
FUNCTION(on_push, "push %rbp; pop %rbp")
FUNCTION(on_mov, "mov %rdi, %rax")

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* The least of a few batches, since first use and a timer's tick only ever add. */
static long cost_of(void (*function)(void))
{
	long least = 0;

	for (int batch = 0; batch < BATCHES; batch++) {
		long time = now();

		for (int i = 0; i < CALLS; i++)
			function();
		time = now() - time;
		if (!batch || time < least)
			least = time;
	}
	return least / CALLS;
}

int main(void)
{
	printf("%ld ", cost_of(on_nop));
	printf("%ld ", cost_of(on_push));
	printf("%ld %d\n", cost_of(on_mov), 3 * BATCHES * CALLS);
	return 0;
}
