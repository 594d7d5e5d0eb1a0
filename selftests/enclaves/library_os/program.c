// SPDX-License-Identifier: GPL-2.0
#include "library_os.h"

static long (*system_call)(long number, long argument);

static VISIBLE long work(long rounds)
{
	unsigned long state = 1;

	while (rounds--)
		state = (state ^ state >> 9) * 0xbf58476d1ce4e5b9;
	return state;
}

static VISIBLE long ask_the_os(long rounds)
{
	return system_call(SYS_SPIN, rounds) & 1;
}

static VISIBLE long run_job(long calls, long rounds)
{
	for (long left = calls; left; left--) {
		work(rounds);
		ask_the_os(rounds);
	}
	return system_call(SYS_REPORT, calls) & 1;
}

/* Each frame is a sigcontext's address and flags. */
static VISIBLE long handle_signals(void)
{
	volatile unsigned long frames[24][2];

	for (int at = 0; at < 24; at++) {
		frames[at][0] = (unsigned long)work + at;
		frames[at][1] = 0x202;
	}
	return system_call(SYS_NEXT_JOB, 0) + !frames[0][0];
}

static long next_job(void)
{
	long job = system_call(SYS_NEXT_JOB, 0);

	if (job == JOB_EXECVE)
		return system_call(SYS_EXECVE, 0);
	return job == JOB_SIGNAL ? handle_signals() : job;
}

void program_main(long (*entry)(long, long), const struct start *start)
{
	long job;

	system_call = entry;
	if (start->is_child)
		run_job(CHILD_CALLS, start->rounds);
	while (!start->is_child && (job = next_job()) != JOB_END) {
		if (job == JOB_FORK)
			system_call(SYS_FORK, 0);
		else
			run_job(job, start->rounds);
	}
}
