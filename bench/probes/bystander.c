// SPDX-License-Identifier: GPL-2.0
/* What a process with no probes pays while another one is probed. */
#include "bench.h"

#define TARGET_GROWTH	1.01

static _Atomic long signals;

static void system_calls(const void *unused, long times)
{
	while (times--)
		must(getppid() > 0);
}

static void count_signal(int signal, siginfo_t *info, void *context)
{
	signals++;
}

static void handled_signals(const void *unused, long times)
{
	signals = 0;
	for (long i = 0; i < times; i++)
		raise(SIGUSR1);
	must(signals == times);
}

static void mappings(const void *unused, long times)
{
	while (times--)
		must(!munmap(map_pages(1, RWX), PAGE));
}

static void forks(const void *unused, long times)
{
	while (times--) {
		pid_t pid = fork();

		if (!pid)
			_exit(0);
		must(!await_status(pid));
	}
}

static const struct operation {
	const char *name;
	void (*batch)(const void *unused, long times);
	long times;
} operations[] = {
	{ "system call", system_calls, 2000 },
	{ "signal and its return", handled_signals, 200 },
	{ "mmap and munmap of code", mappings, 200 },
	{ "fork, exit and wait", forks, 50 },
};

static void measure_operations(double *costs)
{
	for (int i = 0; i < ARRAY_SIZE(operations); i++)
		costs[i] = measure(operations[i].batch, NULL, operations[i].times);
}

void bench_bystander(void)
{
	double alone[ARRAY_SIZE(operations)], beside[ARRAY_SIZE(operations)], worst = 0;
	struct child other;

	if (start_child(&other)) {
		int set = probe(fixed_triple);

		call_triple(fixed_triple, 1);
		pause_child();
		_exit(hits(set) != 1);
	}
	on_signal(SIGUSR1, count_signal, 0);
	measure_operations(alone);
	run_to_pause(&other);
	measure_operations(beside);
	must(!finish(&other));

	printf("%-30s %12s %14s %6s\n", "A process with no probes", "none probed", "another probed",
	       "ratio");
	for (int i = 0; i < ARRAY_SIZE(operations); i++) {
		printf("  %-28s %12.0f %14.0f %6.3f\n", operations[i].name, alone[i], beside[i],
		       beside[i] / alone[i]);
		if (beside[i] / alone[i] > worst)
			worst = beside[i] / alone[i];
	}
	report_target(worst <= TARGET_GROWTH,
		      "a process with no probes pays at most %.2f while another is probed: %.3f",
		      TARGET_GROWTH, worst);
}
