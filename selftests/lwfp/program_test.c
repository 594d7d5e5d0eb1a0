// SPDX-License-Identifier: GPL-2.0
/* A site's program: its conditions, the values that it fetches, and holds at a site. */
#include <asm/prctl.h>

#include "helpers.h"
#include "harness.h"

#define EMIT		OP(EMIT)
#define LOAD(size)	OP(LOAD, size)
#define PROGRAM(set, ...) ({						\
	const struct lwfp_filter_insn insns_[] = { __VA_ARGS__ };	\
									\
	add_program(set, insns_, ARRAY_SIZE(insns_));			\
})

#define COOKIE	0xc00c1e

typedef long subject_t(const void *at, double real);

static void attach(int set, const void *code, int program)
{
	must(program > 0);
	must(!add_described(set, 0, (struct lwfp_site){ (long)code, COOKIE, .program = program }));
}

struct tracer {
	int set;
	struct ring ring;
};

static struct tracer open_tracer(void)
{
	int set = open_set(0, .sample_period = 1, .sample_type = PERF_SAMPLE_RAW);

	return (struct tracer){ set, map_ring(set, 8) };
}

/* Valid until the next call. */
static const struct lwfp_hit *next_hit(struct tracer *tracer)
{
	static __u64 aligned[LWFP_MAX_HIT_SIZE / sizeof(__u64) + 1];
	const struct perf_event_header *record = next_sample_record(&tracer->ring);
	const __u32 *raw;

	must(record);
	raw = (const __u32 *)(record + 1);
	must(*raw >= sizeof(struct lwfp_hit) && *raw <= sizeof(aligned));
	return memcpy(aligned, raw + 1, *raw);
}

static bool text_is(const struct lwfp_hit *hit, int index, const char *text)
{
	return hit->values[index] >> 32 == strlen(text) &&
	       !memcmp((const char *)hit + (__u32)hit->values[index], text, strlen(text));
}

/* A page whose next access faults, and then finds @text at its start. */
static char *not_resident(const char *text)
{
	int file = memfd_create("data", 0);
	char *page;

	must(write(file, text, strlen(text) + 1) > 0);
	page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0);
	must(page != MAP_FAILED);
	return page;
}

TEST(malformed_programs)
{
	struct lwfp_filter_insn many[2 * (LWFP_MAX_VALUES + 1)] = {};
	const struct lwfp_filter_insn load[] = { REG(DI), LOAD(8) };
	int set = open_set(0);

	EXPECT_EQ(-EINVAL, PROGRAM(set, REG(DI)));
	EXPECT_EQ(-EINVAL, PROGRAM(set, EMIT));
	EXPECT_EQ(-EINVAL, PROGRAM(set, REG(DI), REG(SI), EMIT, EMIT));
	EXPECT_EQ(-EINVAL, PROGRAM(set, REG(DI), LOAD(3), EMIT));
	EXPECT_EQ(-EINVAL, PROGRAM(set, OP(VECTOR, 16), EMIT));
	EXPECT_EQ(-EINVAL, PROGRAM(set, OP(SEGMENT, 2), EMIT));
	EXPECT_EQ(-EINVAL, PROGRAM(set, REG(DI), OP(EMIT_STRING, 0)));
	EXPECT_EQ(-E2BIG, PROGRAM(set, REG(DI), OP(EMIT_STRING, LWFP_MAX_HIT_SIZE)));
	EXPECT_EQ(-E2BIG, PROGRAM(set, REG(DI), OP(EMIT_STRING, ~0ULL)));
	EXPECT_EQ(-EINVAL, set_filter(set, load, ARRAY_SIZE(load)));
	EXPECT_EQ(-EINVAL, add_described(set, 0, (struct lwfp_site){ (long)map_triple(),
								     .program = 1 }));

	for (int i = 1; i < ARRAY_SIZE(many); i += 2)
		many[i].op = LWFP_OP_EMIT;
	EXPECT_EQ(-E2BIG, add_program(set, many, ARRAY_SIZE(many)));
	EXPECT_LT(0, add_program(set, many, ARRAY_SIZE(many) - 2));
}

TEST(registers_and_memory)
{
	const __u64 data = 0x1122334455667788;
	struct tracer tracer = open_tracer();
	subject_t *function = (void *)CODE("ret");
	const struct lwfp_hit *hit;
	unsigned long fs_base;

	must(!syscall(SYS_arch_prctl, ARCH_GET_FS, &fs_base));
	attach(tracer.set, function,
	       PROGRAM(tracer.set, REG(DI), EMIT, REG(DI), LOAD(8), EMIT,
		       REG(DI), LOAD(1), OP(SEXT, 8), EMIT,
		       REG(DI), CONST(2), OP(ADD), LOAD(2), EMIT,
		       OP(VECTOR, 0), EMIT, OP(SEGMENT, 0), EMIT));
	function(&data, 1.5);

	hit = next_hit(&tracer);
	EXPECT_EQ(COOKIE, hit->cookie);
	ASSERT_EQ(6, hit->nr);
	EXPECT_EQ(0, hit->faults);
	EXPECT_EQ((long)&data, hit->values[0]);
	EXPECT_EQ(data, hit->values[1]);
	EXPECT_EQ(-0x78LL, (long long)hit->values[2]);
	EXPECT_EQ(0x5566, hit->values[3]);
	EXPECT_EQ(0x3ff8000000000000, hit->values[4]);
	EXPECT_EQ(fs_base, hit->values[5]);
}

TEST(strings_and_bytes)
{
	char *pages = map_pages(2, PROT_READ | PROT_WRITE), *text = pages + PAGE - 6;
	struct tracer tracer = open_tracer();
	const struct lwfp_hit *hit;
	__u8 *code = CODE("ret");

	memcpy(text, "hello", sizeof("hello"));
	must(!mprotect(pages + PAGE, PAGE, PROT_NONE));
	attach(tracer.set, code,
	       PROGRAM(tracer.set, REG(DI), OP(EMIT_STRING, 200), REG(DI), OP(EMIT_STRING, 2),
		       REG(DI), CONST(4), OP(EMIT_BYTES, 100),
		       REG(DI), CONST(-1), OP(EMIT_BYTES, 3),
		       REG(DI), CONST(7), OP(EMIT_BYTES, 100)));
	call(code, (long)text);

	hit = next_hit(&tracer);
	EXPECT_TRUE(text_is(hit, 0, "hello"));
	EXPECT_TRUE(text_is(hit, 1, "he"));
	EXPECT_TRUE(text_is(hit, 2, "hell"));
	EXPECT_TRUE(text_is(hit, 3, "hel"));
	EXPECT_EQ(1 << 4, hit->faults);
}

TEST(a_bad_pointer_costs_no_other_value)
{
	const long bad[] = { 0, (long)map_pages(1, PROT_NONE), -PAGE, 1L << 62, 1L << 40 };
	struct tracer tracer = open_tracer();
	__u8 *code = map_triple();

	attach(tracer.set, code,
	       PROGRAM(tracer.set, REG(DI), LOAD(8), LOAD(8), CONST(1), OP(ADD), EMIT,
		       REG(DI), EMIT, REG(DI), OP(EMIT_STRING, 64)));
	for (int i = 0; i < ARRAY_SIZE(bad); i++) {
		const struct lwfp_hit *hit;

		EXPECT_EQ((long)(3UL * bad[i]), call(code, bad[i]));
		hit = next_hit(&tracer);
		EXPECT_EQ(5, hit->faults);
		EXPECT_EQ(0, hit->values[0]);
		EXPECT_EQ(bad[i], (long)hit->values[1]);
	}
}

/* The hit starts again where it can sleep, and must not count the other tracers twice. */
TEST(memory_that_is_not_resident)
{
	subject_t *function = (void *)CODE("ret");
	struct tracer tracer = open_tracer();
	int older = probe(function), newer;
	const struct lwfp_hit *hit;

	attach(tracer.set, function,
	       PROGRAM(tracer.set, REG(DI), OP(EMIT_STRING, 64), OP(VECTOR, 0), EMIT));
	newer = probe(function);
	function(not_resident("paged in"), 2.0);

	hit = next_hit(&tracer);
	EXPECT_TRUE(text_is(hit, 0, "paged in"));
	EXPECT_EQ(0x4000000000000000, hit->values[1]);
	EXPECT_EQ(1, hits(older));
	EXPECT_EQ(1, hits(tracer.set));
	EXPECT_EQ(1, hits(newer));
}

TEST(conditions_on_memory)
{
	int guarded = open_set(0), bare = open_set(0);
	__u8 *code = CODE("ret");

	attach(guarded, code, PROGRAM(guarded, REG(DI), REG(DI), LOAD(1), CONST('y'), OP(EQ),
				      OP(LAND), OP(REQUIRE)));
	attach(bare, code, PROGRAM(bare, REG(DI), LOAD(1), CONST('y'), OP(EQ), OP(REQUIRE)));
	call(code, (long)"yes");
	call(code, (long)not_resident("yes"));
	call(code, (long)"no");
	call(code, 0);

	EXPECT_EQ(2, hits(guarded));
	EXPECT_EQ(0, set_info(guarded).unreadable);
	EXPECT_EQ(2, hits(bare));
	EXPECT_EQ(1, set_info(bare).unreadable);
}

TEST(a_child_keeps_the_program)
{
	int set = open_set(0, .inherit = 1);
	__u8 *code = map_triple();
	struct child child;

	attach(set, code, PROGRAM(set, REG(DI), CONST(3), OP(LT), OP(REQUIRE)));
	if (start_child(&child)) {
		call_triple(code, 10);
		_exit(0);
	}
	ASSERT_EQ(0, finish(&child));
	EXPECT_EQ(3, hits(set));
}

TEST(a_hold_brings_the_values_and_waits)
{
	long *written = map_shared(sizeof(*written));
	__u8 *code = CODE("mov qword ptr [rdi], 1; ret");
	struct lwfp_site site = { (long)code, COOKIE, LWFP_SITE_HOLD };
	union {
		struct lwfp_notice notice;
		__u64 words[16];
	} buffer;
	const struct lwfp_hit *hit = (void *)(&buffer.notice + 1);
	int set, watch, other;
	struct child child;

	if (start_child(&child))
		_exit(!call(code, (long)written) && !*written);

	set = open_set(child.pid);
	watch = open_watch(set, child.pid, 1 << LWFP_NOTICE_SITE, 0, LWFP_MAX_HOLD_MS);
	other = open_watch(open_set(0), child.pid, 1 << LWFP_NOTICE_SITE, 0, LWFP_MAX_HOLD_MS);
	ASSERT_LE(0, other);
	site.program = PROGRAM(set, REG(DI), EMIT);
	ASSERT_EQ(0, add_described(set, child.pid, site));
	resume(&child);

	ASSERT_EQ(sizeof(buffer.notice) + sizeof(*hit) + 8, read(watch, &buffer, sizeof(buffer)));
	EXPECT_EQ(LWFP_NOTICE_SITE, buffer.notice.type);
	EXPECT_EQ((long)code, buffer.notice.addr);
	EXPECT_EQ(COOKIE, hit->cookie);
	EXPECT_EQ((long)written, hit->values[0]);
	await_sleep(child.pid);
	EXPECT_EQ(0, *written);

	/* Nobody reads the other set's watch, so the child would wait for ever on that. */
	ASSERT_EQ(0, request(watch, LWFP_IOC_RELEASE, (void *)buffer.notice.id));
	EXPECT_EQ(0, await_status(child.pid));
	EXPECT_EQ(1, *written);
	EXPECT_EQ(1, hits(set));
}

/* The jump at the end of each of rdi turns goes back to the first instruction. */
static __u8 *map_loop(int set, int entry_program)
{
	__u8 *code = CODE("2: dec rdi; jnz 2b; ret");

	attach(set, code, entry_program);
	attach(set, code + 3, PROGRAM(set, REG(SP), REG(DI), CONST(0), OP(NE), OP(MUL), OP(MARK),
				      OP(REQUIRE)));
	return code;
}

TEST(marks_tell_a_loop_from_a_call)
{
	int set = open_set(0, .inherit = 1);
	__u8 *code = map_loop(set, PROGRAM(set, REG(SP), OP(UNMARK), OP(LNOT), OP(REQUIRE)));
	pid_t pid = fork();

	/* Both processes have the same stack pointer. */
	for (int turns = 1; turns <= 10; turns++)
		call(code, turns);
	if (!pid)
		_exit(0);
	ASSERT_EQ(0, await_status(pid));
	EXPECT_EQ(20, hits(set));
	EXPECT_EQ(0, set_info(set).failed);

	EXPECT_EQ(-E2BIG, PROGRAM(set, REG(SP), OP(MARK), OP(MARK), OP(REQUIRE)));
	EXPECT_EQ(-EINVAL, PROGRAM(set, REG(SP), OP(UNMARK)));
}

/* The program runs twice, as its load faults. The second run must still find the mark. */
TEST(a_mark_is_cleared_once_a_hit)
{
	int set = open_set(0);
	__u8 *code = map_loop(set, PROGRAM(set, REG(SP), OP(UNMARK), OP(LNOT),
					   CONST((long)map_pages(1, PROT_NONE)), LOAD(1), OP(LAND),
					   OP(REQUIRE)));

	call(code, 5);
	EXPECT_EQ(1, set_info(set).unreadable);
}

#define HEAVY_SETS	500
#define TICKS_A_HIT	50

/* How often a timer could interrupt one call. */
static long ticks_in_call(const __u8 *code)
{
	long took = -now_ns(), ticks;
	struct ring ring;
	int timer;

	call(code, 0);
	took += now_ns();
	timer = open_event((struct perf_event_attr){
		PERF_TYPE_SOFTWARE, .sample_period = took / TICKS_A_HIT, .disabled = 1 }, 0, -1);
	ring = map_ring(timer, 8);
	must(!request(timer, PERF_EVENT_IOC_ENABLE, NULL));
	call(code, 0);
	must(!request(timer, PERF_EVENT_IOC_DISABLE, NULL));
	ticks = count_samples(&ring);
	close(timer);
	return ticks;
}

TEST(a_hit_with_many_programs_can_be_interrupted)
{
	static char text[LWFP_MAX_HIT_SIZE];
	int sets[HEAVY_SETS], calls = 0;
	__u8 *code = CODE("nop; ret");
	long ticks = 0;

	memset(text, 'x', sizeof(text));
	for (int i = 0; i < HEAVY_SETS; i++) {
		sets[i] = open_set(0);
		attach(sets[i], code, PROGRAM(sets[i], CONST((long)text), OP(EMIT_STRING, 8000)));
	}
	/* A busy host makes a call seem longer than it is, and so the timer too slow. */
	for (; calls < 20 && ticks < TICKS_A_HIT / 5; calls += 2)
		ticks = ticks_in_call(code);
	EXPECT_LE(TICKS_A_HIT / 5, ticks);
	for (int i = 0; i < HEAVY_SETS; i++)
		ASSERT_EQ(calls, hits(sets[i]));
}

TEST_HARNESS_MAIN
