// SPDX-License-Identifier: GPL-2.0
/*
 * calls cost FUNCTION CALLS BATCHES THREADS [FILE]
 *	Each thread calls the function in batches, on a CPU of its own. Prints the CPU nanoseconds
 *	of a call in the best batch, for the slowest thread; and then the calls a second of all
 *	threads together, in the batch that had the most. Between batches, it waits for FILE
 *	to grow and then to stop growing.
 *
 * calls known|outer ROUNDS CALLS
 *	Calls that function, and prints the median nanoseconds of a call of its twin.
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define QUIET_US	200000
#define MAX_THREADS	2
#define MAX_BATCHES	101
#define TWIN_ROUNDS	2000	/* in a batch; it must be too short to be preempted often */

typedef long function_t(long a, long b);

function_t work, on_nop, on_long_nop, counted_by_hand, traced_by_hand, timed_by_hand;
function_t known, known_twin, outer, outer_twin;

static const struct {
	const char *name;
	function_t *function;
} functions[] = {
	{ "work", work },
	{ "on_nop", on_nop },
	{ "on_long_nop", on_long_nop },
	{ "counted_by_hand", counted_by_hand },
	{ "traced_by_hand", traced_by_hand },
	{ "timed_by_hand", timed_by_hand },
};

static function_t *function;
static long calls, batches;
static const char *output;
static pthread_barrier_t together;
static double costs[MAX_THREADS], elapsed[MAX_BATCHES];

static double now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* Moves the thread to the allowed CPU that has this place among them. */
static void pin(long place)
{
	cpu_set_t allowed, one;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed) || place--)
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		sched_setaffinity(0, sizeof(one), &one);
		return;
	}
	errx(1, "there are fewer CPUs than threads");
}

static void wait_for_output(void)
{
	static off_t at_last_batch;
	struct stat file = { .st_size = at_last_batch };
	off_t size;

	do {
		size = file.st_size;
		usleep(QUIET_US);
		if (stat(output, &file))
			err(1, "%s", output);
	} while (file.st_size != size || size == at_last_batch);
	at_last_batch = size;
}

static void *run_batches(void *number)
{
	long thread = (long)number;

	pin(thread);
	for (long batch = 0; batch < batches; batch++) {
		double began, start, each;

		if (output && batch && !thread)
			wait_for_output();
		pthread_barrier_wait(&together);
		began = now(CLOCK_MONOTONIC);
		start = now(CLOCK_THREAD_CPUTIME_ID);
		for (long call = 0; call < calls; call++)
			function(call, -7);
		each = (now(CLOCK_THREAD_CPUTIME_ID) - start) / calls;
		pthread_barrier_wait(&together);
		if (!thread)
			elapsed[batch] = now(CLOCK_MONOTONIC) - began;
		if (!batch || each < costs[thread])
			costs[thread] = each;
	}
	return NULL;
}

static void print_cost(char **words)
{
	long count = atol(words[3]);
	pthread_t threads[MAX_THREADS];

	for (size_t at = 0; at < sizeof(functions) / sizeof(functions[0]); at++) {
		if (!strcmp(words[0], functions[at].name))
			function = functions[at].function;
	}
	calls = atol(words[1]);
	batches = atol(words[2]);
	output = words[4];
	if (!function || count < 1 || count > MAX_THREADS || batches < 1 || batches > MAX_BATCHES)
		errx(2, "no such function, or too many threads or batches");

	pthread_barrier_init(&together, NULL, count);
	for (long thread = 0; thread < count; thread++)
		pthread_create(&threads[thread], NULL, run_batches, (void *)thread);
	for (long thread = 0; thread < count; thread++)
		pthread_join(threads[thread], NULL);
	qsort(costs, count, sizeof(double), compare);
	qsort(elapsed, batches, sizeof(double), compare);
	printf("cost %.2f %.0f\n", costs[count - 1], 1e9 * count * calls / elapsed[0]);
}

/* The two take turns, so that both see the same clock speed. */
static void print_known_length(function_t *probed, function_t *twin, long rounds, long count)
{
	double lengths[MAX_BATCHES];
	long chained = 3, twin_calls = 1 + TWIN_ROUNDS / rounds;

	for (int batch = 0; batch < MAX_BATCHES; batch++) {
		double idle = now(CLOCK_MONOTONIC), start = now(CLOCK_MONOTONIC);

		for (int call = 0; call < twin_calls; call++)
			chained = twin(rounds, chained);
		lengths[batch] = (now(CLOCK_MONOTONIC) - start - (start - idle)) / twin_calls;
		for (long call = 0; call < count / MAX_BATCHES; call++)
			chained = probed(rounds, chained);
	}
	qsort(lengths, MAX_BATCHES, sizeof(double), compare);
	printf("cost %.1f\n", lengths[MAX_BATCHES / 2]);
}

int main(int argc, char **argv)
{
	if ((argc == 6 || argc == 7) && !strcmp(argv[1], "cost"))
		print_cost(argv + 2);
	else if (argc == 4 && !strcmp(argv[1], "known"))
		print_known_length(known, known_twin, atol(argv[2]), atol(argv[3]));
	else if (argc == 4 && !strcmp(argv[1], "outer"))
		print_known_length(outer, outer_twin, atol(argv[2]), atol(argv[3]));
	else
		errx(2, "usage: calls cost|known|outer ARGUMENT...");
	return 0;
}
