// SPDX-License-Identifier: GPL-2.0
/* Sites through fork, exec and exit, and through the death of their tracer. */
#include <sched.h>

#include "helpers.h"
#include "harness.h"

/* A child that makes @calls, and exits with whether it finds a breakpoint there. */
static struct child caller_of(const __u8 *code, long calls)
{
	struct child child;

	if (start_child(&child)) {
		call_triple(code, calls);
		_exit(*code == INT3);
	}
	return child;
}

#define CLEAN	W_EXITCODE(0, 0)
#define PROBED	W_EXITCODE(1, 0)

TEST(another_process)
{
	__u8 *code = map_triple();
	struct child child = caller_of(code, 10);
	int set = probe_in(code, child.pid), event = open_at(code, child.pid);

	EXPECT_NE(INT3, *code);
	call_triple(code, 3);
	EXPECT_EQ(PROBED, finish(&child));
	EXPECT_EQ(10, hits(set));
	EXPECT_EQ(10, hits(event));
	EXPECT_EQ(0, set_info(set).live);
	EXPECT_EQ(0, set_info(set).unmapped);
}

TEST(one_set_in_two_processes)
{
	__u8 *code = map_triple();
	struct child first = caller_of(code, 1), second = caller_of(code, 10);
	int set = with_site(probe_in(code, first.pid), second.pid, code);
	int event = open_set(second.pid, .config = SHARING(set));

	EXPECT_EQ(2, set_info(set).live);
	EXPECT_EQ(1, count_sites(set, second.pid));
	EXPECT_EQ(0, count_sites(set, 0));
	EXPECT_EQ(PROBED, finish(&first));
	EXPECT_EQ(PROBED, finish(&second));
	EXPECT_EQ(1, hits(set));
	EXPECT_EQ(10, hits(event));
}

TEST(fork_with_inherit_is_followed)
{
	__u8 *code = map_triple();
	struct lwfp_site *site = site_array(code, 0, 1), listed;
	int set = open_set(0, .inherit = 1), event = open_at(code, 0, .inherit = 1);
	struct child child;

	ASSERT_EQ(1, on_sites(set, LWFP_IOC_ADD, 0, site, 1));
	if (start_child(&child)) {
		struct child grandchild = caller_of(code, 100);

		call_triple(code, 10);
		_exit(finish(&grandchild) == PROBED);
	}
	EXPECT_EQ(2, set_info(set).live);
	ASSERT_EQ(1, on_sites(set, LWFP_IOC_LIST, child.pid, &listed, 1));
	EXPECT_EQ(site->cookie, listed.cookie);
	ASSERT_EQ(0, remove_site(set, 0, code));
	EXPECT_EQ(PROBED, finish(&child));
	EXPECT_EQ(110, hits(set));
	EXPECT_EQ(110, hits(event));
}

TEST(fork_without_inherit_is_clean)
{
	__u8 *code = map_triple();
	int set = probe(code), threads = probe(code, .inherit = 1, .inherit_thread = 1);
	struct child child = caller_of(code, 10);

	EXPECT_EQ(0, count_sites(set, child.pid));
	EXPECT_EQ(CLEAN, finish(&child));
	call_triple(code, 3);
	EXPECT_EQ(3, hits(set));
	EXPECT_EQ(3, hits(threads));
}

static long pins_so_far(void)
{
	write_number("/proc/sys/vm/stat_refresh", 1);
	return sum_of(read_text("/proc/vmstat"), "nr_foll_pin_acquired");
}

TEST(fork_cleans_a_page_at_a_time)
{
	const int pages = 8, stride = 8, nr = pages * PAGE / stride;
	__u8 *code = map_pages(pages, RWX), *clean = map_pages(pages, RWX);
	struct child child;
	long pins;

	for (int i = 0; i < nr; i++)
		put_code(code + i * stride, copied_triple());
	memcpy(clean, code, pages * PAGE);
	ASSERT_EQ(nr, on_sites(open_set(0), LWFP_IOC_ADD, 0, site_array(code, stride, nr), nr));
	/* One is patched behind its breakpoint, and one overwritten. */
	code[80 + 3] = 5;
	clean[80 + 3] = 5;
	code[800] = 0xc3;
	clean[800] = 0xc3;

	pins = pins_so_far();
	if (start_child(&child))
		_exit(!!memcmp(code, clean, pages * PAGE));
	EXPECT_EQ(CLEAN, finish(&child));
	EXPECT_GT(nr / 10, pins_so_far() - pins);
}

TEST(attaching_to_the_new_children_of_an_unprobed_process)
{
	EXPECT_EQ(0, attach_to_new_children(scaled(300)));
}

TEST(fork_follows_one_set_of_two)
{
	__u8 *code = map_triple();
	int left = probe(code), followed = probe(code, .inherit = 1);
	struct child child = caller_of(code, 10);

	EXPECT_EQ(0, count_sites(left, child.pid));
	ASSERT_EQ(0, remove_site(followed, child.pid, code));
	EXPECT_EQ(CLEAN, finish(&child));
	EXPECT_EQ(INT3, *code);
}

TEST(parent_and_child_do_not_share_copies)
{
	__u8 *code = map_triple();
	int set = probe(code, .inherit = 1);
	struct child child;

	call_triple(code, 1);
	child = caller_of(code, 10);
	for (int factor = 4; factor < 20; factor++) {
		code[3] = factor;
		ASSERT_EQ(factor, call(code, 1));
	}
	EXPECT_EQ(PROBED, finish(&child));
	EXPECT_EQ(27, hits(set));
}

TEST(memory_that_fork_leaves_out)
{
	__u8 *absent = map_triple(), *wiped = map_triple();
	int set = with_site(probe(absent, .inherit = 1), 0, wiped);
	struct child child;

	with_site(probe(absent), 0, wiped);
	ASSERT_EQ(0, madvise(absent, PAGE, MADV_DONTFORK));
	ASSERT_EQ(0, madvise(wiped, PAGE, MADV_WIPEONFORK));
	if (start_child(&child))
		_exit(*wiped);
	EXPECT_EQ(0, count_sites(set, child.pid));
	EXPECT_EQ(CLEAN, finish(&child));
	EXPECT_EQ(2, count_sites(set, 0));
}

static int call_ten_times(void *code)
{
	call_triple(code, 10);
	return 0;
}

TEST(a_process_that_shares_our_memory)
{
	__u8 *code = map_triple(), *stack = map_pages(8, RWX) + 8 * PAGE;
	int all = probe(code, .inherit = 1), mine = probe(code);

	EXPECT_EQ(0, await_status(clone(call_ten_times, stack, CLONE_VM | CLONE_VFORK, code)));
	call_triple(code, 1);
	EXPECT_EQ(11, hits(all));
	EXPECT_EQ(1, hits(mine));
}

/* perf swaps the contexts of a parent and its child where it can. */
TEST(parent_and_child_take_turns_on_one_cpu)
{
	__u8 *code = map_triple();
	int set = probe(code, .inherit = 1);
	struct child child;

	stay_on_this_cpu();
	if (start_child(&child)) {
		for (;;) {
			call_triple(code, 2);
			pause_child();
		}
	}
	for (int turn = 0; turn < 50; turn++) {
		run_to_pause(&child);
		call_triple(code, 1);
	}
	EXPECT_EQ(150, hits(set));
}

static struct child about_to_exec(int calls_before)
{
	struct child child;

	if (start_child(&child)) {
		call_triple(fixed_triple, calls_before);
		run_again(THIS_PROGRAM);
	}
	return child;
}

TEST(exec_ends_a_site)
{
	struct child child = about_to_exec(3);
	int set = probe_in(fixed_triple, child.pid), event = open_at(fixed_triple, child.pid);

	EXPECT_EQ(CLEAN, finish(&child));
	EXPECT_EQ(3, hits(set));
	EXPECT_EQ(3, hits(event));
	EXPECT_EQ(0, set_info(set).live);
	EXPECT_EQ(0, set_info(set).unmapped);
}

TEST(enable_on_exec_arms_at_the_exec)
{
	struct child child = about_to_exec(3);
	int event = open_at(fixed_triple, child.pid, .disabled = 1, .enable_on_exec = 1);

	EXPECT_EQ(0, count_sites(event, child.pid));
	EXPECT_EQ(CLEAN, finish(&child));
	EXPECT_EQ(AGAIN_CALLS, hits(event));
}

/* With no running time, perf shows "<not counted>". It reads after the task has gone. */
TEST(an_address_that_cannot_be_armed_at_the_exec_is_not_counted)
{
	const __u64 times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	struct child child = about_to_exec(0);
	int event = open_at(PAGE, child.pid, .disabled = 1, .enable_on_exec = 1,
			    .read_format = times);
	__u64 values[3];

	ASSERT_EQ(CLEAN, finish(&child));
	ASSERT_EQ(sizeof(values), read(event, values, sizeof(values)));
	EXPECT_EQ(0, values[1]);
	EXPECT_EQ(0, values[2]);
}

TEST(exec_drops_the_work_that_was_left_for_the_old_program)
{
	EXPECT_EQ(0, exec_with_work_pending());
}

TEST(a_failed_exec_keeps_a_site)
{
	__u8 *code = map_triple();
	int set = probe(code);

	ASSERT_EQ(-1, execl("/dev/null", "null", NULL));
	call_triple(code, 3);
	EXPECT_EQ(3, hits(set));
}

static void *outlive_the_leader(void *code)
{
	await_sleep(getpid());
	call_triple(code, 1);
	must(hits(probe_in(code, gettid())) == 0);
	must(count_sites(probe(map_triple()), 0) == 1);
	_exit(*(__u8 *)code == INT3);
}

TEST(a_process_whose_first_thread_has_exited)
{
	__u8 *code = map_triple();
	struct child child;
	int set;

	if (start_child(&child)) {
		start_thread(outlive_the_leader, code);
		syscall(SYS_exit, 0);
	}
	set = probe_in(code, child.pid, .inherit = 1);
	EXPECT_EQ(PROBED, finish(&child));
	EXPECT_EQ(1, hits(set));
}

static bool stopping;

static void *keep_calling(void *code)
{
	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED))
		call_triple(code, 100);
	return NULL;
}

TEST(the_target_outlives_killed_tracers)
{
	__u8 *code = map_pages(1, RWX), before[PAGE];
	pid_t target = getpid();
	pthread_t threads[2];

	put_code(code, emulated_triple());
	put_code(code + 64, copied_triple());
	memcpy(before, code, PAGE);
	threads[0] = start_thread(keep_calling, code);
	threads[1] = start_thread(keep_calling, code + 64);
	for (int round = 0; round < 5; round++) {
		struct child tracer;

		if (start_child(&tracer)) {
			int set = probe_in(code, target, .sample_period = 1);

			map_ring(with_site(set, target, code + 64), 1);
			pause_child();
			for (;;)
				close(probe_in(code + 3, target));
		}
		run_to_pause(&tracer);
		ASSERT_EQ(INT3, code[64]);
		resume(&tracer);
		call_triple(code, 100 * round);
		ASSERT_EQ(0, kill(tracer.pid, SIGKILL));
		ASSERT_EQ(SIGKILL, await_status(tracer.pid));
		ASSERT_EQ(0, memcmp(before, code, PAGE));
	}
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
	join_thread(threads[0]);
	join_thread(threads[1]);
}

TEST(closing_a_set_cleans_its_descendants)
{
	__u8 *code = map_triple();
	struct child target;
	int set;

	if (start_child(&target)) {
		struct child child = caller_of(code, 10);

		pause_child();
		_exit(finish(&child) != CLEAN || *code == INT3);
	}
	set = probe_in(code, target.pid, .inherit = 1);
	run_to_pause(&target);
	EXPECT_EQ(2, set_info(set).live);
	close(set);
	EXPECT_EQ(CLEAN, finish(&target));
}

TEST(a_stopped_target_is_armed_and_cleaned)
{
	__u8 *code = map_triple();
	struct child child = caller_of(code, 10);
	int status;

	ASSERT_EQ(0, kill(child.pid, SIGSTOP));
	ASSERT_EQ(child.pid, waitpid(child.pid, &status, WUNTRACED));
	close(probe_in(code, child.pid));
	ASSERT_EQ(0, kill(child.pid, SIGCONT));
	EXPECT_EQ(CLEAN, finish(&child));
}

TEST_HARNESS_MAIN
