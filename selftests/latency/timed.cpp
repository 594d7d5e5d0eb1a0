// SPDX-License-Identifier: GPL-2.0
// usage: timed [--wait]
//
// Times its own calls, from inside and from outside. A probe's figure must lie between the
// two, however busy the machine is. It prints "NAME INSIDE OUTSIDE" for each call that
// returned, and "NAME abandoned" for each that did not.
//
// With --wait it prints READY from within a call of waiting(), and calls that again for
// each line of input, after so many calls of brief().
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#define PROBED extern "C" __attribute__((noipa)) long

static pthread_barrier_t all_inside;
static jmp_buf landing;
static ucontext_t scheduler, tasks[3];

static long now()
{
	timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Returns when it began.
static long pause_for(long microseconds)
{
	const long start = now();
	usleep(microseconds);
	return start;
}

// The function returns the time that it saw pass.
static void time_call(const char *name, long (*function)(long), long argument)
{
	const long start = now(), inside = function(argument), outside = now() - start;
	printf("%s %ld %ld\n", name, inside, outside);
}

#define TIME(function, argument) time_call(#function, function, argument)

// One call in ten is slow, and the last much slower.
PROBED uneven(long n)
{
	const long start = pause_for(n == 99 ? 40000 : n % 10 == 9 ? 8000 : 500);
	return now() - start;
}

PROBED recursive(long depth)
{
	const long start = pause_for(1000);
	for (int branch = 0; depth && branch < 2; branch++)
		TIME(recursive, depth - 1);
	return now() - start;
}

PROBED threaded(long n)
{
	const long start = now();
	pthread_barrier_wait(&all_inside);
	pause_for(1000 * n);
	return now() - start;
}

// The call at depth 4 outlives the three that it makes.
PROBED jumps(long depth)
{
	const long start = pause_for(1000);
	if (depth < 4)
		puts("jumps abandoned");
	if (depth == 1)
		longjmp(landing, 1);
	if (depth != 4 || !setjmp(landing))
		TIME(jumps, depth - 1);
	return now() - start;
}

PROBED throws(long depth)
{
	const long start = pause_for(1000);
	if (depth < 3)
		puts("throws abandoned");
	if (depth == 1)
		throw depth;
	try {
		TIME(throws, depth - 1);
	} catch (long) {
		if (depth < 3)
			throw;
	}
	return now() - start;
}

PROBED yields(long task)
{
	const long start = pause_for(1000);
	swapcontext(&tasks[task], &scheduler);
	return now() - start;
}

PROBED interrupted(long first)
{
	const long start = pause_for(1000);
	if (first)
		raise(SIGUSR1);
	return now() - start;
}

PROBED brief(long n)
{
	return n + 1;
}

// Returns -1 at the end of input.
PROBED waiting(const char *announcement)
{
	char line[32];
	printf("%s %d\n", announcement, getpid());
	fflush(stdout);
	return fgets(line, sizeof(line), stdin) ? strtol(line, nullptr, 10) : -1;
}

static void *run_thread(void *number)
{
	for (int round = 0; round < 5; round++)
		TIME(threaded, *static_cast<long *>(number));
	return nullptr;
}

static void run_threads()
{
	long numbers[] = {0, 1, 3, 9};
	pthread_t threads[4];
	pthread_barrier_init(&all_inside, nullptr, 4);
	for (int index = 0; index < 4; index++)
		pthread_create(&threads[index], nullptr, run_thread, &numbers[index]);
	for (const pthread_t thread : threads)
		pthread_join(thread, nullptr);
}

static void run_task(int task)
{
	for (;;)
		TIME(yields, task);
}

// The calls overlap without nesting, and the last of each task is left for good.
static void run_coroutines()
{
	alignas(16) static char stacks[3][64 << 10];
	for (int task = 0; task < 3; task++) {
		getcontext(&tasks[task]);
		tasks[task].uc_stack = {stacks[task], 0, sizeof(stacks[task])};
		makecontext(&tasks[task], reinterpret_cast<void (*)()>(run_task), 1, task);
		puts("yields abandoned");
	}
	for (int turn = 0; turn < 15; turn++)
		swapcontext(&scheduler, &tasks[turn % 3]);
}

// The handler's stack lies above the call that it interrupts.
static __attribute__((noipa)) void run_signals()
{
	char memory[64 << 10];
	const stack_t stack = {memory, 0, sizeof(memory)};
	struct sigaction action = {};
	action.sa_handler = [](int) { TIME(interrupted, 0); };
	action.sa_flags = SA_ONSTACK;
	sigaltstack(&stack, nullptr);
	sigaction(SIGUSR1, &action, nullptr);
	for (int round = 0; round < 5; round++)
		TIME(interrupted, 1);
}

int main(int argc, char **)
{
	if (argc > 1) {
		for (long calls = waiting("READY"); calls >= 0; calls = waiting("DONE")) {
			for (long call = 0; call < calls; call++)
				brief(call);
		}
		return 0;
	}
	for (long n = 0; n < 100; n++)
		TIME(uneven, n);
	TIME(recursive, 4);
	run_threads();
	for (int round = 0; round < 5; round++) {
		TIME(jumps, 6);
		TIME(throws, 5);
	}
	run_coroutines();
	run_signals();
	return 0;
}
