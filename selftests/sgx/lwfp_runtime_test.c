// SPDX-License-Identifier: GPL-2.0
/* LWFP beside what real runtimes do: SGX2, other stacks and exit pointers of their own. */
#include "../lwfp/lib/harness.h"
#include <sched.h>

#include "probed.h"

#define NEW_PAGE	(INFO_REG | INFO_R | INFO_W | INFO_PENDING)
#define PATIENCE_NS	30000000000L

/* The kernel's part is left to a worker. */
static bool comes_to(const void *address, __u64 flags)
{
	for (long start = now_ns(); now_ns() - start < PATIENCE_NS; usleep(1000)) {
		if (peek(address + TCS_FLAGS) == flags)
			return true;
	}
	return false;
}

TEST(a_store_to_a_new_page_faults_as_the_cpu_would_and_counts_once)
{
	__u8 *page, *site;
	int set;

	load_probed(OPTIONS(.ssa_frames = 4));
	page = map_spare_pages();
	site = INSTALL("", "mov [rdi], rdi", "ret");
	set = probe(site);
	ASSERT_EQ(VECTOR_PF, try_call(entry_of(site), (long)page));
	EXPECT_EQ(PF_ERROR_SGX | 7, thread.run.exception_error_code);
	ASSERT_EQ(0, accept_page(page, NEW_PAGE));
	resume_ecall();
	EXPECT_EQ((long)page, peek(page));
	EXPECT_EQ(1, hits(set));
	run(site, (long)page);
	EXPECT_EQ(2, hits(set));
}

TEST(a_store_does_not_pass_a_guard_page)
{
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	ASSERT_EQ(0, restrict_page(data, INFO_R));
	ASSERT_EQ(0, accept_page(data, INFO_REG | INFO_R | INFO_PR));
	site = INSTALL("", "mov [rdi], rdi", "ret");
	set = probe(site);
	EXPECT_EQ(VECTOR_PF, try_call(entry_of(site), (long)data));
	EXPECT_EQ(0, peek(data));
	EXPECT_EQ(1, set_info(set).failed);
}

TEST(an_event_keeps_enclaves_opted_in)
{
	int first, second, set;
	char *earlier;

	load_probed(OPTIONS(.aex_notify = true));
	earlier = tcs;
	first = open_set(0, .config = SOURCE(OPT_IN));
	EXPECT_EQ(DBGOPTIN | AEXNOTIFY, peek(earlier + TCS_FLAGS));

	load_probed(OPTIONS(.threads = 2));
	EXPECT_TRUE(opted_in(0) && opted_in(1));
	set = probe(INSTALL("", "nop", "ret"));
	close(set);
	EXPECT_TRUE(opted_in(0));

	second = open_set(0, .config = SOURCE(OPT_IN));
	EXPECT_EQ(0, hits(first));
	close(first);
	usleep(50000);
	EXPECT_TRUE(opted_in(0));
	close(second);
	EXPECT_TRUE(comes_to(earlier, AEXNOTIFY) && comes_to(tcs, 0));
}

TEST(a_thread_that_is_added_later_is_opted_in)
{
	__u8 *page;

	load_probed(OPTIONS(.ssa_frames = 4));
	page = map_spare_pages();
	ASSERT_LE(0, open_set(0, .config = SOURCE(OPT_IN)));
	make_tcs(page);
	ASSERT_EQ(0, accept_page(page, INFO_TCS | INFO_MODIFIED));
	EXPECT_TRUE(comes_to(page, DBGOPTIN));
}

TEST(the_event_counts_production_enclaves)
{
	int event;

	load(OPTIONS(.production = true));
	event = open_set(0, .config = SOURCE(OPT_IN), .inherit = 1);
	EXPECT_EQ(1, hits(event));
	if (!fork()) {
		load(OPTIONS(.production = true));
		_exit(0);
	}
	wait(NULL);
	EXPECT_EQ(2, hits(event));
}

static void *release_one(void *argument)
{
	static struct lwfp_notice notice;
	int watch = (long)argument;

	must(read(watch, &notice, sizeof(notice)) == sizeof(notice));
	/* The thread has not yet run the load at the site. */
	poke(data, 42);
	must(!request(watch, LWFP_IOC_RELEASE, (void *)notice.id));
	return &notice;
}

TEST(a_site_holds_its_thread)
{
	struct lwfp_notice *notice;
	pthread_t tool;
	long set, watch;
	__u8 *site;

	load_probed(OPTIONS());
	site = INSTALL("", "mov rax, [rdi]", "ret");
	set = open_set(0);
	ASSERT_EQ(0, add_described(set, 0, (struct lwfp_site){ (long)site, 0, LWFP_SITE_HOLD }));
	watch = open_watch(set, 0, 1U << LWFP_NOTICE_SITE, 0, LWFP_MAX_HOLD_MS);
	tool = start_thread(release_one, (void *)watch);
	EXPECT_EQ(42, run(site, (long)data));
	notice = join_thread(tool);
	EXPECT_EQ((long)site, notice->addr);
	EXPECT_EQ(1, hits(set));
}

TEST(a_host_probe_before_the_exit_pointer_takes_no_hit_of_the_enclaves)
{
	__u8 *site, *last;
	int inside, outside;
	struct {
		long entry;
		void *tcs;
	} request;

	load_probed(OPTIONS());
	site = INSTALL("", "nop", "ret");
	last = map_code(SNIPPET("push rbx; push rbp; mov rbx, [rdi + 8]; mov rdi, [rdi];"
				"lea rcx, [rip + 2f]; mov eax, 2; enclu; pop rbp; pop rbx",
				"ret", "2: enclu"));
	inside = probe(site);
	outside = probe(last);
	request = (typeof(request)){ entry_of(site), tcs };
	call((void *)((long)last & -PAGE), (long)&request);
	EXPECT_EQ(1, hits(inside));
	EXPECT_EQ(1, hits(outside));
}

TEST(the_stack_that_saved_registers_lead_to_is_read)
{
	struct lwfp_enclave_state state;
	struct ring with, without;
	const __u8 *site, *stack;

	load_probed(OPTIONS());
	/* Marks its own stack, moves to another and saves sp, ip and flags as a sigcontext has. */
	site = INSTALL("push 77; mov rax, rsp; mov rsp, rdi; pushfq; lea rcx, [rip]; push rcx;"
		       "push rax; sub rsp, 120", "nop", "mov rsp, rax; pop rax; ret");
	map_ring(probe(site, .sample_period = 1), 1);
	without = open_states(512, 1);
	with = map_ring(open_set(0, .config = SOURCE(ENCLAVE_STATE), .config2 = 512, .config3 = 2,
				 .sample_period = 1, .sample_type = PERF_SAMPLE_RAW), 1);
	EXPECT_EQ(77, run(site, (long)data + PAGE));

	stack = next_state(&with, &state);
	ASSERT_NE(NULL, stack);
	EXPECT_EQ(LWFP_OTHER_STACK, state.frame);
	EXPECT_EQ(77, stack[0]);
	EXPECT_EQ(77, peek((void *)state.regs[PERF_REG_X86_SP]));
	ASSERT_NE(NULL, next_state(&with, &state));
	EXPECT_EQ(0, state.frame);
	ASSERT_NE(NULL, next_state(&without, &state));
	EXPECT_EQ(0, state.frame);
}

TEST_HARNESS_MAIN
