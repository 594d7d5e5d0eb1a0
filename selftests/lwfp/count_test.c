// SPDX-License-Identifier: GPL-2.0
/* Exact counts: events, threads, several tracers, markers, and what a hit may cost. */
#include "helpers.h"
#include "harness.h"

#define THREADS	6
#define CALLS	scaled(2000)

FIXTURE(count) {
	__u8 *code;
};

FIXTURE_VARIANT(count) {
	struct snippet (*triple)(void);
};

FIXTURE_VARIANT_ADD(count, emulated) { emulated_triple };
FIXTURE_VARIANT_ADD(count, copied) { copied_triple };

FIXTURE_SETUP(count)
{
	self->code = map_code(variant->triple());
}

FIXTURE_TEARDOWN(count)
{
	call_triple(self->code, 2);
}

TEST_F(count, agrees_with_a_hardware_breakpoint)
{
	int set = probe(self->code), event = open_at(self->code, 0);
	int breakpoint = open_breakpoint((struct perf_event_attr){}, self->code);

	call_triple(self->code, CALLS);
	EXPECT_EQ(CALLS, hits(set));
	EXPECT_EQ(CALLS, hits(event));
	EXPECT_EQ(CALLS, hits(breakpoint));
}

/* The resume flag that the first breakpoint leaves must not hide the second. */
TEST_F(count, hardware_breakpoint_on_the_next_instruction)
{
	__u8 *next = self->code + (variant->triple == copied_triple ? 4 : 3);
	int first = open_breakpoint((struct perf_event_attr){}, self->code);
	int second = open_breakpoint((struct perf_event_attr){}, next);
	int set = probe(self->code);

	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(set));
	EXPECT_EQ(10, hits(first));
	EXPECT_EQ(10, hits(second));
}

TEST_F(count, enable_disable_and_reset)
{
	int set = probe(self->code, .disabled = 1);

	call_triple(self->code, 1);
	ASSERT_EQ(0, request(set, PERF_EVENT_IOC_ENABLE, NULL));
	call_triple(self->code, 10);
	ASSERT_EQ(0, request(set, PERF_EVENT_IOC_DISABLE, NULL));
	call_triple(self->code, 100);
	EXPECT_EQ(10, hits(set));
	ASSERT_EQ(0, request(set, PERF_EVENT_IOC_RESET, NULL));
	EXPECT_EQ(0, hits(set));
}

TEST_F(count, only_while_the_site_is_in_the_set)
{
	int set = open_set(0);

	for (int round = 1; round <= 3; round++) {
		call_triple(self->code, 7);
		ASSERT_EQ(0, add_site(set, 0, self->code));
		call_triple(self->code, 10);
		ASSERT_EQ(0, remove_site(set, 0, self->code));
		EXPECT_EQ(10 * round, hits(set));
	}
}

static void *call_many(void *code)
{
	call_triple(code, CALLS);
	return NULL;
}

static void call_in_threads(void *code)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(call_many, code);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
}

TEST_F(count, threads)
{
	int all = probe(self->code, .inherit = 1), mine = probe(self->code);
	int threads_only = probe(self->code, .inherit = 1, .inherit_thread = 1);

	call_in_threads(self->code);
	call_triple(self->code, 5);
	EXPECT_EQ(THREADS * CALLS + 5, hits(all));
	EXPECT_EQ(THREADS * CALLS + 5, hits(threads_only));
	EXPECT_EQ(5, hits(mine));
}

TEST_F(count, an_event_on_each_cpu)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN), total = 0;
	int set = probe(self->code, .disabled = 1), events[cpus];
	struct perf_event_attr attr = { .config = SHARING(set), .inherit = 1 };

	for (int cpu = 0; cpu < cpus; cpu++)
		events[cpu] = open_lwfp(attr, 0, cpu);
	call_in_threads(self->code);
	for (int cpu = 0; cpu < cpus; cpu++)
		total += hits(events[cpu]);
	EXPECT_EQ(THREADS * CALLS, total);
}

TEST_F(count, several_tracers_leave_in_any_order)
{
	int first = probe(self->code), second = open_at(self->code, 0), third = probe(self->code);

	call_triple(self->code, 1);
	close(first);
	call_triple(self->code, 10);
	ASSERT_EQ(0, remove_site(third, 0, self->code));
	call_triple(self->code, 100);
	EXPECT_EQ(11, hits(third));
	EXPECT_EQ(111, hits(second));
	close(second);
	EXPECT_EQ(variant->triple().bytes[0], *self->code);
}

/* Three sites in one function: emulated with and without a store, and run from a copy. */
#define MIXED_SITES 3

static int probe_mixed(__u8 **code)
{
	*code = CODE("push rbp; mov rbp, rdi; imul rax, rbp, 3; pop rbp; ret");
	return with_site(with_site(probe(*code), 0, *code + 1), 0, *code + 4);
}

TEST(one_trap_a_hit)
{
	__u8 *code;

	probe_mixed(&code);
	EXPECT_EQ(MIXED_SITES * 100, count_traps(call_triple, code, 100));
}

TEST(a_hit_takes_no_mmap_lock_and_allocates_nothing)
{
	static const char * const names[] = {
		"mmap_lock/mmap_lock_start_locking", "kmem/kmalloc", "kmem/kmem_cache_alloc",
		"kmem/mm_page_alloc",
	};
	const long calls = 500;
	__u8 *code;
	int set = probe_mixed(&code);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		int tracepoint = open_tracepoint(names[i]);
		long before = hits(tracepoint);

		call_triple(code, calls);
		/* A first hit, and an interrupt, may each cause a few. */
		EXPECT_GT(calls / 20, hits(tracepoint) - before)
			TH_LOG("%s", names[i]);
	}
	EXPECT_EQ(ARRAY_SIZE(names) * MIXED_SITES * calls, hits(set));
}

TEST(sets_count_apart)
{
	__u8 *one = map_triple(), *two = map_triple();
	int first = probe(one), second = probe(two), both = with_site(probe(one), 0, two);

	call_triple(one, 1);
	call_triple(two, 10);
	EXPECT_EQ(1, hits(first));
	EXPECT_EQ(10, hits(second));
	EXPECT_EQ(11, hits(both));
}

TEST(many_events_on_one_thread)
{
	__u8 *code = map_triple();
	int sets[100];

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		sets[i] = probe(code);
	call_triple(code, 10);
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		EXPECT_EQ(10, hits(sets[i]));
}

TEST(a_set_lives_as_long_as_any_event)
{
	__u8 *code = map_triple(), *late = map_triple();
	int first = probe(code), second = open_set(0, .config = SHARING(first));

	ASSERT_EQ(0, add_site(second, 0, late));
	call_triple(late, 1);
	EXPECT_EQ(1, hits(first));
	close(first);
	call_triple(code, 10);
	EXPECT_EQ(11, hits(second));
	close(second);
	EXPECT_NE(INT3, *code);
	EXPECT_NE(INT3, *late);
}

TEST(in_a_group)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .disabled = 1 };
	int leader = open_event(attr, 0, -1), member;
	__u8 *code = map_triple();

	attr = (struct perf_event_attr){ pmu_type("lwfp"), sizeof(attr), .config1 = (long)code };
	member = syscall(SYS_perf_event_open, &attr, 0, -1, leader, 0);
	call_triple(code, 1);
	ASSERT_EQ(0, request(leader, PERF_EVENT_IOC_ENABLE, NULL));
	call_triple(code, 10);
	EXPECT_EQ(10, hits(member));
}

TEST(every_instruction_of_a_loop)
{
	__u8 *code = CODE("xor eax, eax; 2: add rax, rdi; bswap ecx; dec edi; jnz 2b; ret");
	static const int offsets[] = { 0, 2, 5, 7, 9, 11 };
	int set = open_set(0);

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
		with_site(set, 0, code + offsets[i]);
	EXPECT_EQ(5050, call(code, 100));
	EXPECT_EQ(2 + 4 * 100, hits(set));
}

TEST(an_instruction_that_jumps_to_itself)
{
	__u8 *site = map_code(SNIPPET("mov ecx, edi", "loop " SITE, "ret"));
	int set = probe(site);

	call(site - 2, 100);
	EXPECT_EQ(100, hits(set));
}

TEST(ten_thousand_sites)
{
	const int nr = scaled(10000), stride = 16;
	__u8 *code = map_pages(nr * stride / PAGE + 1, RWX);
	struct lwfp_site *sites = site_array(code, stride, nr);
	int set = open_set(0);

	for (int i = 0; i < nr; i++)
		put_code(code + i * stride, i % 2 ? copied_triple() : emulated_triple());
	ASSERT_EQ(nr, on_sites(set, LWFP_IOC_ADD, 0, sites, nr));
	for (int i = 0; i < nr; i++)
		call_triple(code + i * stride, 2);
	EXPECT_EQ(2 * nr, hits(set));
	ASSERT_EQ(nr, on_sites(set, LWFP_IOC_REMOVE, 0, sites, nr));
	EXPECT_EQ(NULL, memchr(code, INT3, nr * stride));
}

TEST(a_marker_is_counted_skipped_and_left)
{
	__u8 *code = CODE("int3; imul rax, rdi, 3; ret");
	int set = open_set(0), event;

	EXPECT_EQ(-EBUSY, add_site(set, 0, code));
	EXPECT_EQ(-ENOMSG, add_marker(set, 0, code + 1));
	ASSERT_EQ(0, add_marker(set, 0, code));
	EXPECT_EQ(-EBUSY, add_site(open_set(0), 0, code));
	event = open_at(code, 0, .config = LWFP_CONFIG_MARKER);
	ASSERT_EQ(0, add_site(set, 0, code + 1));
	call_triple(code, 10);
	EXPECT_EQ(20, hits(set));
	close(set);
	call_triple(code, 10);
	EXPECT_EQ(20, hits(event));
	close(event);
	EXPECT_EQ(INT3, *code);
}

TEST(our_breakpoint_is_not_a_marker)
{
	__u8 *code = map_triple();

	probe(code);
	EXPECT_EQ(-ENOMSG, add_marker(open_set(0), 0, code));
	call_triple(code, 2);
}

TEST_SIGNAL(a_marker_traps_again_once_removed, SIGTRAP)
{
	__u8 *code = CODE("int3; ret");
	int set = open_set(0);

	ASSERT_EQ(0, add_marker(set, 0, code));
	ASSERT_EQ(0, remove_site(set, 0, code));
	call(code, 0);
}

TEST_HARNESS_MAIN
