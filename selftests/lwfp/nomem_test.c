// SPDX-License-Identifier: GPL-2.0
/* Each allocation of an operation fails in turn, and the program runs on unharmed. */
#include "helpers.h"
#include "harness.h"

#define MAX_ALLOCATIONS	200

FIXTURE(nomem) {
	struct failslab failslab;
};

FIXTURE_SETUP(nomem)
{
	ASSERT_LT(0, pmu_type("lwfp"));
	if (!start_failslab(&self->failslab))
		SKIP(return, "the kernel has no fault injection for its slabs");
}

FIXTURE_TEARDOWN_PARENT(nomem)
{
	stop_failslab(&self->failslab);
}

static void fail_allocation(int countdown, int nth)
{
	char text[16];

	must(pwrite(countdown, text, sprintf(text, "%d", nth), 0) > 0);
}

/* Stops failing, and says whether the chosen allocation was reached. */
static bool allocation_failed(int countdown)
{
	char left;

	must(pread(countdown, &left, 1, 0) == 1);
	fail_allocation(countdown, 0);
	return left == '0';
}

/* Runs @attempt, in a new process each time, until it no longer reaches the failure. */
static int failures_survived(bool (*attempt)(int countdown, int nth))
{
	for (int nth = 1; nth <= MAX_ALLOCATIONS; nth++) {
		struct child child;
		int status;

		if (start_child(&child))
			_exit(attempt(open("/proc/thread-self/fail-nth", O_RDWR), nth));
		status = finish(&child);
		must(WIFEXITED(status));
		if (!WEXITSTATUS(status))
			return nth - 1;
	}
	return -1;
}

static bool try_open(int countdown, int nth)
{
	struct perf_event_attr attr = { pmu_type("lwfp"), .config1 = (long)fixed_triple };
	bool failed;
	int event;

	fail_allocation(countdown, nth);
	event = open_event(attr, 0, -1);
	failed = allocation_failed(countdown);
	call_triple(fixed_triple, 3);
	must(event < 0 ? failed && event == -ENOMEM : hits(event) == 3);
	close(event);
	must(*fixed_triple != INT3);
	return failed;
}

static bool try_add(int countdown, int nth)
{
	__u8 *code = map_triple();
	int set = open_set(0), status;
	bool failed;

	fail_allocation(countdown, nth);
	status = add_site(set, 0, code);
	failed = allocation_failed(countdown);
	call_triple(code, 3);
	must(status ? failed && status == -ENOMEM && *code != INT3 : hits(set) == 3);
	must(set_info(set).live == !status);
	return failed;
}

static bool try_fork(int countdown, int nth)
{
	int set = probe(fixed_triple, .inherit = 1);
	bool failed;
	pid_t pid;

	fail_allocation(countdown, nth);
	pid = fork();
	if (!pid) {
		call_triple(fixed_triple, 3);
		_exit(0);
	}
	failed = allocation_failed(countdown);
	must(pid < 0 ? failed : !await_status(pid) && (hits(set) == 3 || set_info(set).failed));
	return failed;
}

/* The first hit after a move makes a new copy. */
static bool try_move_and_hit(int countdown, int nth)
{
	__u8 *code = CODE("imul rdi, [rip + 2f]; mov rax, rdi; ret; 2: .quad 3");
	__u8 *far = map_pages((8L << 30) / PAGE, PROT_NONE);
	int set = probe(code);
	bool failed;

	must(mremap(code, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, far) == far);
	fail_allocation(countdown, nth);
	call_triple(far, 3);
	failed = allocation_failed(countdown);
	must(hits(set) == 3 || set_info(set).failed == 1);
	return failed;
}

static void mend_pointer(int signal, siginfo_t *info, void *context)
{
	static const long zero;

	context_regs(context)[REG_RDI] = (long)&zero;
}

/* The kernel must remember that the hit which the signal put off has been counted. */
static bool try_signal(int countdown, int nth)
{
	__u8 *code = CODE("mov rax, [rdi]; ret");
	int set = probe(code);

	on_signal(SIGSEGV, mend_pointer, 0);
	fail_allocation(countdown, nth);
	call(code, 0);
	must(hits(set) == 1);
	return allocation_failed(countdown);
}

TEST_F(nomem, signal)
{
	EXPECT_LT(0, failures_survived(try_signal));
}

TEST_F(nomem, open)
{
	EXPECT_LT(0, failures_survived(try_open));
}

TEST_F(nomem, add)
{
	EXPECT_LT(0, failures_survived(try_add));
}

TEST_F(nomem, fork)
{
	EXPECT_LT(0, failures_survived(try_fork));
}

TEST_F(nomem, hit)
{
	EXPECT_LT(0, failures_survived(try_move_and_hit));
}

TEST_HARNESS_MAIN
