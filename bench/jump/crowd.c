// SPDX-License-Identifier: GPL-2.0
/*
 * A running process with 100,000 functions. One thread does nothing but read the clock. For each
 * line of input, the other calls every function once, and prints the longest time in nanoseconds
 * for which the first has been kept from running since the last line.
 */
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#define FUNCTIONS	100000
#define FUNCTION_BYTES	16

extern char *const first_function;

static long longest_stop;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void *watch_clock(void *unused)
{
	for (long last = now(), time;; last = time) {
		time = now();
		if (time - last > __atomic_load_n(&longest_stop, __ATOMIC_RELAXED))
			__atomic_store_n(&longest_stop, time - last, __ATOMIC_RELAXED);
	}
	return unused;
}

int main(void)
{
	pthread_t watcher;
	char line[16];

	pthread_create(&watcher, NULL, watch_clock, NULL);
	while (fgets(line, sizeof(line), stdin)) {
		for (long at = 0; at < FUNCTIONS; at++)
			((long (*)(long, long))(first_function + at * FUNCTION_BYTES))(at, 1);
		printf("%ld\n", __atomic_exchange_n(&longest_stop, 0, __ATOMIC_RELAXED));
		fflush(stdout);
	}
	return 0;
}
