// SPDX-License-Identifier: GPL-2.0
/*
 * Calls functions that loop to their first instruction. With an argument it does so in several
 * threads, while a timer's signals interrupt them to do the same.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#define TALLY(name) __atomic_fetch_add(&name##_calls, 1, __ATOMIC_RELAXED)
#include "tally.h"

#define THREADS 3

void by_branch(long rounds), by_jumps(long rounds), by_table(long rounds);
void by_cold_part(long rounds);

static long by_branch_calls, by_jumps_calls, by_table_calls, by_cold_part_calls, by_gcc_calls;

__attribute__((noipa)) const char *by_gcc(const char *text)
{
	while (*text++)
		;
	return text;
}

static void *call_all(void *unused)
{
	for (long rounds = 1; rounds <= 10; rounds++) {
		CALL(by_branch, by_branch(rounds));
		CALL(by_jumps, by_jumps(rounds));
		CALL(by_table, by_table(rounds));
		CALL(by_cold_part, by_cold_part(rounds));
		CALL(by_gcc, by_gcc("123456789" + rounds - 1));
	}
	return unused;
}

static void interrupt(int number)
{
	static const struct itimerval soon = { .it_value.tv_usec = 500 };

	CALL(by_branch, by_branch(3));
	setitimer(ITIMER_REAL, &soon, NULL);
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	if (argc > 1) {
		signal(SIGALRM, interrupt);
		raise(SIGALRM);
		for (int i = 0; i < THREADS; i++)
			pthread_create(&threads[i], NULL, call_all, NULL);
		for (int i = 0; i < 20; i++)
			call_all(NULL);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
		signal(SIGALRM, SIG_IGN);
	}
	call_all(NULL);
	REPORT(by_branch), REPORT(by_jumps), REPORT(by_table), REPORT(by_cold_part), REPORT(by_gcc);
	return 0;
}
