// SPDX-License-Identifier: GPL-2.0
/*
 * Prints the rate of the host's TSC in kHz, which an emulated guest shares. On a
 * busy host, the guest's own calibration can be out by a factor of twenty.
 */
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define TRIES 100

struct instant {
	uint64_t ticks;
	uint64_t ns;
};

/* The try that took the least time is one that was not preempted. */
static struct instant now(void)
{
	struct instant best = {};
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		uint64_t before = __rdtsc(), spent;
		struct timespec time;

		clock_gettime(CLOCK_MONOTONIC_RAW, &time);
		spent = __rdtsc() - before;
		if (spent < least) {
			least = spent;
			best.ticks = before;
			best.ns = time.tv_sec * 1000000000ULL + time.tv_nsec;
		}
	}
	return best;
}

int main(void)
{
	struct instant start = now(), end;

	usleep(20000);
	end = now();
	printf("%.0f\n", (end.ticks - start.ticks) * 1e6 / (end.ns - start.ns));
	return 0;
}
