// SPDX-License-Identifier: GPL-2.0
/*
 * usage: target cost            prints the nanoseconds of a call to each function
 *        target CALLS [RATE]    calls on_nop(), RATE times a second or at full speed
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../calls.h"

#define BURSTS_A_SECOND	1000

static void sleep_until(long time)
{
	struct timespec until = { time / SECOND, time % SECOND };

	/* Even a timer that is due is slow to set, and would keep a late caller late. */
	if (now() < time)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static void stream(long calls, long rate)
{
	long start = now(), burst = rate / BURSTS_A_SECOND;

	for (long call = 0; call < calls; call++) {
		if (burst && call % burst == 0)
			sleep_until(start + call * SECOND / rate);
		on_nop(call, -7);
	}
	fprintf(stderr, "target: %ld ns\n", now() - start);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	if (strcmp(argv[1], "cost"))
		stream(atol(argv[1]), argc > 2 ? atol(argv[2]) : 0);
	else
		printf("%ld %ld %ld\n", cost_of(on_nop), cost_of(on_push), cost_of(on_mov));
	return 0;
}
