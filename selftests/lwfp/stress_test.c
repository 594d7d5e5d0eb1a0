// SPDX-License-Identifier: GPL-2.0
/* Sites that come, go and change while threads run through them. */
#include <sched.h>

#include "helpers.h"
#include "harness.h"

#define WORKERS		4
#define FUNCTIONS	16
#define STRIDE		64
#define TICK_US		scaled_interval(2000)
#define RUN_MS		1000
#define MIN_ROUNDS	10
#define SMALLEST_SLOT	32

/* Function i multiplies by i + 1, so a thread that runs another's copy gets a wrong result. */
static __u8 *functions;
static long calls_made, signals;
static bool stopping;
static __thread bool retrying;
static pthread_t workers[WORKERS];

/* Tells a race in the kernel, which traps once, from a CPU that does not see its memory. */
static void explain_trap(int signal, siginfo_t *info, void *context)
{
	__u8 *site = (__u8 *)context_regs(context)[REG_RIP] - 1;

	fprintf(stderr, "# SIGTRAP at %p, which holds %#x%s\n", site, *site,
		retrying ? ", again: an emulator's stale translation?" : "");
	if (!retrying) {
		retrying = true;
		call(site, 0);
	}
	abort();
}

static void make_functions(void)
{
	on_signal(SIGTRAP, explain_trap, SA_NODEFER);
	functions = map_pages(1, RWX);
	for (int i = 0; i < FUNCTIONS; i++)
		put_code(functions + i * STRIDE, copied_triple())[3] = i + 1;
}

static void call_all(void)
{
	for (int i = 0; i < FUNCTIONS; i++)
		must(call(functions + i * STRIDE, 1000) == 1000 * (i + 1));
	__atomic_add_fetch(&calls_made, FUNCTIONS, __ATOMIC_RELAXED);
}

static bool running(void)
{
	return !__atomic_load_n(&stopping, __ATOMIC_RELAXED);
}

static void *keep_calling(void *unused)
{
	while (running())
		call_all();
	return NULL;
}

static void start_workers(void *(*work)(void *))
{
	for (int i = 0; i < WORKERS; i++)
		workers[i] = start_thread(work, NULL);
}

static void stop_workers(void)
{
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
	for (int i = 0; i < WORKERS; i++)
		join_thread(workers[i]);
}

static bool another_round(void)
{
	static long end;
	static int rounds;

	if (!end)
		end = now_ns() + scaled(RUN_MS) * 1000000;
	return rounds++ < MIN_ROUNDS || now_ns() < end;
}

static void on_all(int set, unsigned long command, int first)
{
	struct lwfp_site *sites = site_array(functions + first * STRIDE, STRIDE, FUNCTIONS - first);

	must(on_sites(set, command, 0, sites, FUNCTIONS - first) == FUNCTIONS - first);
	free(sites);
}

/* Starts at another function each time, so that the slots change hands. */
static void cycle_sites(int set)
{
	int first = below(FUNCTIONS);

	on_all(set, LWFP_IOC_ADD, first);
	call_all();
	on_all(set, LWFP_IOC_REMOVE, first);
}

static void interrupt(int signal, siginfo_t *info, void *context)
{
	__u64 ip = context_regs(context)[REG_RIP];

	/* The program's own code lies below its data. */
	must(ip - (long)functions < PAGE || ip < (long)&functions);
	__atomic_add_fetch(&signals, 1, __ATOMIC_RELAXED);
	must(call(functions, 7) == 7);
	__atomic_add_fetch(&calls_made, 1, __ATOMIC_RELAXED);
}

/* The signals go to the workers, which must have been started. */
static void start_signals(void)
{
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	must(!pthread_sigmask(SIG_BLOCK, &alarm, NULL));
	on_signal(SIGALRM, interrupt, SA_RESTART);
	set_ticker(TICK_US);
}

TEST(slots_are_reused_under_threads_and_signals)
{
	int set = open_set(0, .inherit = 1);

	make_functions();
	start_workers(keep_calling);
	start_signals();
	while (another_round())
		cycle_sites(set);
	stop_workers();
	EXPECT_LT(0, signals);
	EXPECT_LT(0, hits(set));
	EXPECT_GE(calls_made, hits(set));
	EXPECT_EQ(NULL, memchr(functions, INT3, PAGE));
}

TEST(slots_do_not_leak)
{
	const int stride = 8, nr = PAGE / stride;
	__u8 *code = map_pages(1, RWX);
	struct lwfp_site *sites = site_array(code, stride, nr);
	int set = probe(map_triple());
	long size = copy_area_size();

	ASSERT_LT(0, size);
	for (int i = 0; i < nr; i++)
		put_code(code + i * stride, copied_triple());
	for (long copies = 0; copies <= size / SMALLEST_SLOT; copies += nr) {
		ASSERT_EQ(nr, on_sites(set, LWFP_IOC_ADD, 0, sites, nr));
		call_triple(code, 2);
		ASSERT_EQ(nr, on_sites(set, LWFP_IOC_REMOVE, 0, sites, nr));
	}
	EXPECT_EQ(size, copy_area_size());
}

TEST(one_tracer_is_exact_while_another_comes_and_goes)
{
	int steady = open_set(0, .inherit = 1), fickle = open_set(0, .inherit = 1);

	make_functions();
	on_all(steady, LWFP_IOC_ADD, 0);
	start_workers(keep_calling);
	start_signals();
	while (another_round()) {
		cycle_sites(fickle);
		close(probe(functions));
		ASSERT_EQ(FUNCTIONS, count_sites(steady, 0));
	}
	stop_workers();
	EXPECT_EQ(calls_made, hits(steady));
}

/* ADD and REMOVE have taken effect on all CPUs when they return. */
TEST(counts_stay_between_the_calls_before_and_after)
{
	const long in_flight = WORKERS * FUNCTIONS;
	int set = open_set(0, .inherit = 1);

	make_functions();
	start_workers(keep_calling);
	while (another_round()) {
		long counted = hits(set), start, end;

		on_all(set, LWFP_IOC_ADD, 0);
		start = __atomic_load_n(&calls_made, __ATOMIC_SEQ_CST);
		do {
			sched_yield();
			end = __atomic_load_n(&calls_made, __ATOMIC_SEQ_CST);
		} while (end < start + 4 * in_flight);
		on_all(set, LWFP_IOC_REMOVE, 0);
		ASSERT_LE(end - start - in_flight, hits(set) - counted);
	}
	stop_workers();
}

static void *expect_either_factor(void *unused)
{
	long calls;

	for (calls = 0; running(); calls++) {
		long result = call(functions, 1);

		must(result == 1 || result == 101);
	}
	__atomic_add_fetch(&calls_made, calls, __ATOMIC_RELAXED);
	return NULL;
}

TEST(an_operand_rewritten_under_threads)
{
	long calls = 0;
	int set;

	make_functions();
	set = probe(functions, .inherit = 1);
	start_workers(expect_either_factor);
	while (another_round()) {
		__u8 factor = calls++ % 2 ? 1 : 101;

		__atomic_store_n(&functions[3], factor, __ATOMIC_SEQ_CST);
		ASSERT_EQ(factor, call(functions, 1));
	}
	stop_workers();
	EXPECT_EQ(calls_made + calls, hits(set));
}

static int shared_set;

static void *keep_cycling(void *unused)
{
	while (running())
		cycle_sites(shared_set);
	return NULL;
}

/* A child must never be left a breakpoint that the kernel does not know. */
TEST(forks_race_with_adding_and_removing)
{
	make_functions();
	for (int inherit = 0; inherit <= 1; inherit++) {
		pthread_t cycler;

		stopping = false;
		shared_set = open_set(0, .inherit = inherit);
		cycler = start_thread(keep_cycling, NULL);
		for (int round = 0; round < scaled(40); round++) {
			pid_t pid = fork();

			if (!pid) {
				call_all();
				_exit(!inherit && memchr(functions, INT3, PAGE));
			}
			ASSERT_EQ(0, await_status(pid));
		}
		__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
		join_thread(cycler);
		close(shared_set);
	}
}

static void *keep_mapping(void *unused)
{
	while (running()) {
		int set = open_set(0, .config = SHARING(shared_set));
		__u8 *code = map_triple(), *moved = map_pages(1, PROT_NONE);

		with_site(set, 0, code);
		call_triple(code, 2);
		must(mremap(code, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved) == moved);
		call_triple(moved, 2);
		must(!munmap(moved, PAGE));
		must(hits(set) == 4);
		close(set);
		__atomic_add_fetch(&calls_made, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

TEST(threads_map_probe_move_and_unmap)
{
	shared_set = open_set(0);
	start_workers(keep_mapping);
	while (another_round())
		ASSERT_GE(WORKERS, count_sites(shared_set, 0));
	stop_workers();
	EXPECT_EQ(0, set_info(shared_set).live);
	EXPECT_EQ(calls_made, set_info(shared_set).unmapped);
}

TEST_HARNESS_MAIN
