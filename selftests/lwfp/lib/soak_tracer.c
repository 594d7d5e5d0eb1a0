// SPDX-License-Identifier: GPL-2.0
/* The tracers of a soak, and the witnesses that make their counts exact. */
#include <limits.h>
#include <sched.h>
#include <time.h>
#include <linux/futex.h>

#include "soak.h"

#define LONGEST_LIFE	20	/* in cycles */
#define HOLD_MS		2
#define REST_NS		50000000
#define ALL_NOTICES	((2 << LWFP_NOTICE_SITE) - 1)

static void (*witness_lap)(int lane);
static pthread_t witness_threads[SOAK_LANES];
static int lwfp_type;

static void wake(_Atomic int *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL);
}

static void await_change(_Atomic int *word, int from)
{
	while (*word == from)
		syscall(SYS_futex, word, FUTEX_WAIT, from, NULL);
}

/* Workers that never rested would only take the time in which tracers could meet them. */
bool soak_rest(void)
{
	const struct soak_tally *calls = &soak->tallies[SOAK_HITS];
	const struct soak_tally *cycles = &soak->tallies[SOAK_CYCLES];

	if (calls->done * cycles->goal >= cycles->done * calls->goal)
		syscall(SYS_futex, &soak->pulse, FUTEX_WAIT, (int)soak->pulse,
			&(struct timespec){ .tv_nsec = REST_NS });
	return !soak->roles_ended;
}

static void wake_workers(void)
{
	soak->pulse++;
	wake(&soak->pulse);
}

static void *serve(void *argument)
{
	struct soak_witness *witness = argument;
	int lane = witness - soak->witnesses;

	seed_random(200 + lane);
	witness->tid = gettid();
	for (;;) {
		await_change(&witness->asked, witness->answered);
		if (soak->roles_ended)
			return NULL;
		witness_lap(lane);
		witness->answered++;
		wake(&witness->answered);
	}
}

void soak_start_witnesses(void (*lap)(int lane))
{
	witness_lap = lap;
	for (int lane = 0; lane < SOAK_LANES; lane++) {
		witness_threads[lane] = start_thread(serve, &soak->witnesses[lane]);
		while (!soak->witnesses[lane].tid)
			sched_yield();
	}
}

void soak_join_witnesses(void)
{
	for (int lane = 0; lane < SOAK_LANES; lane++) {
		soak->witnesses[lane].asked++;
		wake(&soak->witnesses[lane].asked);
		join_thread(witness_threads[lane]);
	}
}

/* The last tracer may have died between asking and waking. */
static void await_answer(struct soak_witness *witness)
{
	wake(&witness->asked);
	await_change(&witness->answered, witness->asked - 1);
}

static long count_after_lap(struct soak_witness *witness, int set)
{
	witness->asked++;
	await_answer(witness);
	wake_workers();
	return hits(set);
}

static bool worked(int result)
{
	errno = -result;
	must(result >= 0 || (result == -ENOMEM && soak->short_of_memory));
	return result >= 0;
}

static bool was_armed(enum soak_site_kind kind, int status)
{
	if (kind == FLEETING || (kind == CONTESTED && status == -EBUSY))
		return !status;
	return worked(status);
}

static void cycle_one_address(struct soak_witness *witness, struct perf_event_attr attr)
{
	const struct soak_site *site = &soak->sites[below(soak->nr_sites)];
	int event;

	attr.config1 = (long)site->addr;
	wake_workers();
	event = open_event(attr, witness->tid, -1);
	if (event < 0) {
		was_armed(site->kind, event);
		return;
	}
	must(count_after_lap(witness, event) == (site->kind == WITNESSED));
	close(event);
	soak_count(SOAK_CYCLES, 1);
}

/* Both let every hit count. Returns the number of the program, or zero. */
static int add_conditions(int set)
{
	static const struct lwfp_filter_insn filter[] = { REG(SP) };
	static const struct lwfp_filter_insn fetch[] = {
		REG(SP), OP(LOAD, 8), OP(EMIT), REG(DI), OP(EMIT_STRING, 16),
	};
	int program = one_in(4) ? add_program(set, fetch, ARRAY_SIZE(fetch)) : 0;

	if (one_in(4))
		worked(set_filter(set, filter, 1));
	return worked(program) ? program : 0;
}

static int choose_sites(int set, struct lwfp_site *sites)
{
	int program = add_conditions(set), nr = 0;

	for (int i = 0; i < soak->nr_sites; i++) {
		if (!one_in(5))
			continue;
		sites[nr++] = (struct lwfp_site){
			.addr = (long)soak->sites[i].addr,
			.cookie = soak->sites[i].kind,
			.flags = !soak->in_enclave && one_in(50) ? LWFP_SITE_HOLD : 0,
			.semaphore = one_in(8) ? (long)soak->semaphore : 0,
			.program = program,
		};
	}
	return nr;
}

static void cycle_sites(struct soak_witness *witness, int set)
{
	struct lwfp_site sites[SOAK_MAX_SITES];
	int nr = choose_sites(set, sites), expected = 0;

	wake_workers();
	if (!worked(on_sites(set, LWFP_IOC_ADD, soak->target, sites, nr)))
		return;
	for (int i = 0; i < nr; i++)
		if (was_armed(sites[i].cookie, sites[i].status))
			expected += sites[i].cookie == WITNESSED;
	must(count_after_lap(witness, set) == expected);

	if (one_in(4))
		worked(count_sites(set, soak->target));
	/* Otherwise closing the set removes them. */
	if (one_in(2) && worked(on_sites(set, LWFP_IOC_REMOVE, soak->target, sites, nr)))
		must((one_in(4) ? count_after_lap(witness, set) : hits(set)) == expected);
	soak_count(SOAK_CYCLES, 1);
}

static void cycle(struct soak_witness *witness)
{
	struct perf_event_attr attr = { lwfp_type, .inherit = one_in(2) };
	int set, watch = -1;

	if (one_in(4)) {
		attr.sample_period = 1;
		attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_RAW;
	}
	if (one_in(8)) {
		cycle_one_address(witness, attr);
		return;
	}

	set = open_event(attr, witness->tid, -1);
	if (!worked(set))
		return;
	/* Nobody answers it. */
	if (one_in(8)) {
		watch = open_watch(set, soak->target, ALL_NOTICES, LWFP_WATCH_INHERIT, HOLD_MS);
		worked(watch);
	}
	cycle_sites(witness, set);
	close(watch);
	close(set);
}

/* Lives for some cycles, and is killed at any point of the next. */
static void trace(struct soak_witness *witness)
{
	struct sigevent killing = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	long cycles = 1 + below(LONGEST_LIFE), took = 0, delay;
	timer_t timer;

	must(!prctl(PR_SET_PDEATHSIG, SIGKILL) && !timer_create(CLOCK_MONOTONIC, &killing, &timer));
	if (soak->short_of_memory)
		fail_my_allocations(true);
	await_answer(witness);
	while (cycles-- && !soak->goals_met) {
		took = -now_ns();
		cycle(witness);
		took += now_ns();
	}

	delay = 1 + took / 100 * below(100) % 1000000000;
	must(!timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = delay }, NULL));
	for (;;)
		cycle(witness);
}

void soak_keep_tracing(int lane)
{
	lwfp_type = pmu_type("lwfp");
	for (long life = 0; soak_another(SOAK_CYCLES); life++) {
		pid_t pid = fork();

		if (!pid) {
			seed_random(1000 + life * SOAK_LANES + lane);
			trace(&soak->witnesses[lane]);
		}
		must(await_status(pid) == SIGKILL);
		soak_count(SOAK_KILLS, 1);
	}
	await_answer(&soak->witnesses[lane]);
}
