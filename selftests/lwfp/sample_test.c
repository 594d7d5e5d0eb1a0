// SPDX-License-Identifier: GPL-2.0
/* What a sample holds, and how often one is taken. */
#include <stddef.h>

#include "helpers.h"
#include "harness.h"

#define RING_PAGES	128
#define MAX_RATE	"/proc/sys/kernel/perf_event_max_sample_rate"

/* A caller with a frame, and a callee that returns the address of its own. */
#define IN_A_FRAME(insn)							\
	SNIPPET("push rbp; mov rbp, rsp; call 2f; pop rbp; ret;"		\
		"2: push rbp; mov rbp, rsp; mov r9, rsi; mov rcx, rsi", insn,	\
		"mov rax, rbp; pop rbp; ret")
#define RETURN_OFFSET	9

static void check_sample(struct __test_metadata *_metadata, const struct sample *sample,
			 const __u8 *code, const __u8 *site, long frame)
{
	ASSERT_EQ((long)site, sample->ip);
	ASSERT_EQ(PERF_RECORD_MISC_USER, sample->misc & PERF_RECORD_MISC_CPUMODE_MASK);
	ASSERT_EQ(getpid(), sample->pid);
	ASSERT_EQ(gettid(), sample->tid);
	ASSERT_EQ((long)site, sample->user_regs[PERF_REG_X86_IP]);
	ASSERT_EQ(frame, sample->user_regs[PERF_REG_X86_SP]);
	ASSERT_EQ(0, memcmp(sample->user_regs, sample->intr_regs, sizeof(sample->user_regs)));
	ASSERT_EQ((long)code + RETURN_OFFSET, sample->stack[1]);
	ASSERT_LE(4, sample->chain_length);
	ASSERT_EQ(PERF_CONTEXT_USER, sample->chain[0]);
	ASSERT_EQ((long)site, sample->chain[1]);
	ASSERT_EQ((long)code + RETURN_OFFSET, sample->chain[2]);
}

static void check_hits(struct __test_metadata *_metadata, struct snippet snippet)
{
	__u8 *site = map_code(snippet), *code = site - snippet.site;
	struct ring ring = map_ring(with_site(open_lwfp(sampling_attr(1), 0, -1), 0, site), 8);
	struct sample sample;

	for (long i = 0; i < 10; i++) {
		long frame = ((long (*)(long, long))code)(i, ~i);

		ASSERT_TRUE(next_sample(&ring, &sample));
		check_sample(_metadata, &sample, code, site, frame);
		EXPECT_EQ((long)site, sample.addr);
		EXPECT_EQ(1, sample.period);
		EXPECT_EQ(i, sample.user_regs[PERF_REG_X86_DI]);
		EXPECT_EQ(~i, sample.user_regs[PERF_REG_X86_R9]);
	}
	EXPECT_FALSE(next_sample(&ring, &sample));
}

TEST(state_before_an_emulated_instruction)
{
	check_hits(_metadata, IN_A_FRAME("mov rdi, rsp"));
	check_hits(_metadata, IN_A_FRAME("push rdi; pop rdi"));
}

TEST(state_before_a_copied_instruction)
{
	check_hits(_metadata, IN_A_FRAME("imul rdi, r9, 5"));
}

TEST(cpu_clock_in_a_copy)
{
	struct snippet snippet = IN_A_FRAME("rep stosb");
	__u8 *site = map_code(snippet), *code = site - snippet.site;
	const long size = 1 << 20, wanted = 10;
	void *buffer = memset(map_pages(size / PAGE, RWX), 1, size);
	struct perf_event_attr attr = sampling_attr(1000000);
	long inside = 0, calls = 0;
	int set = probe(site);
	struct sample sample;
	struct ring ring;

	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_CPU_CLOCK;
	attr.exclude_kernel = 1;
	ring = map_ring(open_event(attr, 0, -1), RING_PAGES);
	ASSERT_LT(0, copy_area_size());
	while (inside < wanted) {
		long frame = ((long (*)(void *, long))code)(buffer, size);

		calls++;
		while (next_sample(&ring, &sample)) {
			__u64 left = sample.user_regs[PERF_REG_X86_CX];

			if (sample.user_regs[PERF_REG_X86_SP] != frame || !left ||
			    sample.user_regs[PERF_REG_X86_DI] + left != (long)buffer + size ||
			    left == size)
				continue;
			check_sample(_metadata, &sample, code, site, frame);
			inside++;
		}
	}
	EXPECT_EQ(calls, hits(set));
}

TEST(page_fault_in_a_copy)
{
	struct snippet snippet = IN_A_FRAME("rep stosb");
	__u8 *site = map_code(snippet), *code = site - snippet.site;
	__u8 *buffer = map_pages(1, PROT_READ | PROT_WRITE);
	struct perf_event_attr attr = sampling_attr(1);
	struct sample sample;
	struct ring ring;
	long frame;

	probe(site);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_PAGE_FAULTS;
	attr.exclude_kernel = 1;
	ring = map_ring(open_event(attr, 0, -1), RING_PAGES);
	frame = ((long (*)(void *, long))code)(buffer, 1);
	do {
		ASSERT_TRUE(next_sample(&ring, &sample));
	} while (sample.addr != (long)buffer);
	check_sample(_metadata, &sample, code, site, frame);
}

/* Older headers have neither name. */
#define DEFER_CALLCHAIN_AND_OUTPUT	(3ULL << 38)
#define RECORD_CALLCHAIN_DEFERRED	22

static int open_deferring(struct perf_event_attr attr)
{
	void *bits = (char *)&attr + offsetof(struct perf_event_attr, read_format) + sizeof(__u64);
	__u64 flags;

	memcpy(&flags, bits, sizeof(flags));
	flags |= DEFER_CALLCHAIN_AND_OUTPUT;
	memcpy(bits, &flags, sizeof(flags));
	attr.exclude_kernel = 1;
	return open_event(attr, 0, -1);
}

TEST(a_hits_callchain_is_never_deferred)
{
	struct snippet snippet = IN_A_FRAME("jmp 3f; ud2; 3:");
	__u8 *site = map_code(snippet), *code = site - snippet.site;
	struct perf_event_attr attr = sampling_attr(1);
	struct sample sample;
	struct ring ring;
	long frame;
	int set;

	attr.type = pmu_type("lwfp");
	set = open_deferring(attr);
	if (set == -EINVAL)
		SKIP(return, "the kernel does not defer callchains");
	ring = map_ring(with_site(set, 0, site), 8);
	frame = call(code, 0);
	ASSERT_TRUE(next_sample(&ring, &sample));
	check_sample(_metadata, &sample, code, site, frame);
}

TEST(deferred_callchain_in_a_copy)
{
	struct snippet snippet = IN_A_FRAME("rep stosb");
	__u8 *site = map_code(snippet), *code = site - snippet.site;
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_CALLCHAIN,
	};
	int faults = open_deferring(attr), found = 0;
	const struct perf_event_header *record;
	struct ring ring;

	if (faults == -EINVAL)
		SKIP(return, "the kernel does not defer callchains");
	probe(site);
	ring = map_ring(faults, RING_PAGES);
	((long (*)(void *, long))code)(map_pages(1, PROT_READ | PROT_WRITE), 1);
	while ((record = next_record(&ring))) {
		/* A cookie, a length and the addresses */
		const __u64 *word = (const __u64 *)(record + 1);

		if (record->type != RECORD_CALLCHAIN_DEFERRED || word[1] < 2 ||
		    word[3] != (long)code + RETURN_OFFSET)
			continue;
		EXPECT_EQ((long)site, word[2]);
		found++;
	}
	EXPECT_LT(0, found);
}

TEST(period)
{
	__u8 *code = map_triple();
	int set = with_site(open_lwfp(sampling_attr(7), 0, -1), 0, code);
	struct ring ring = map_ring(set, 8);
	struct sample sample;

	call_triple(code, 75);
	for (int i = 1; i <= 10; i++) {
		ASSERT_TRUE(next_sample(&ring, &sample));
		EXPECT_EQ(7 * i - 1, sample.user_regs[PERF_REG_X86_DI]);
		EXPECT_EQ(7, sample.period);
	}
	EXPECT_FALSE(next_sample(&ring, &sample));
	EXPECT_EQ(75, hits(set));
}

TEST(period_survives_context_switches_and_can_change)
{
	__u8 *code = map_triple();
	int set = probe(code, .sample_period = 10);
	struct ring ring = map_ring(set, 8);
	__u64 period = 2;

	for (int i = 0; i < 10; i++) {
		call_triple(code, 3);
		usleep(1);
	}
	EXPECT_EQ(3, count_samples(&ring));
	ASSERT_EQ(0, request(set, PERF_EVENT_IOC_PERIOD, &period));
	call_triple(code, 20);
	EXPECT_EQ(10, count_samples(&ring));
}

TEST(frequency)
{
	__u8 *code = map_triple();
	int set = probe(code, .freq = 1, .sample_freq = 100);
	struct ring ring = map_ring(set, RING_PAGES);
	long samples;

	call_triple(code, 30000);
	samples = count_samples(&ring);
	EXPECT_LT(0, samples);
	EXPECT_GT(15000, samples);
	EXPECT_EQ(30000, hits(set));
}

TEST(a_filter_comes_before_the_period)
{
	const struct lwfp_filter_insn odd[] = {
		{ LWFP_OP_REG, .imm = PERF_REG_X86_DI }, { LWFP_OP_CONST, .imm = 1 },
		{ LWFP_OP_AND },
	};
	__u8 *code = map_triple();
	int set = probe(code, .sample_period = 5);
	struct ring ring = map_ring(set, 1);

	ASSERT_EQ(0, set_filter(set, odd, ARRAY_SIZE(odd)));
	call_triple(code, 100);
	EXPECT_EQ(10, count_samples(&ring));
}

TEST(a_full_buffer_loses_samples_but_not_counts)
{
	__u8 *code = map_triple();
	int set = probe(code, .sample_period = 1, .read_format = PERF_FORMAT_LOST);
	struct ring ring = map_ring(set, 1);
	__u64 count_and_lost[2];

	call_triple(code, 2000);
	ASSERT_EQ(sizeof(count_and_lost), read(set, count_and_lost, sizeof(count_and_lost)));
	EXPECT_EQ(2000, count_and_lost[0]);
	EXPECT_LT(0, count_and_lost[1]);
	EXPECT_EQ(2000, count_samples(&ring) + count_and_lost[1]);
}

FIXTURE(low_rate) {
	long saved;
};

FIXTURE_SETUP(low_rate)
{
	ASSERT_LT(0, pmu_type("lwfp"));
	self->saved = read_number(MAX_RATE);
	write_number(MAX_RATE, 1000);
}

FIXTURE_TEARDOWN_PARENT(low_rate)
{
	write_number(MAX_RATE, self->saved);
}

TEST_F(low_rate, never_throttled)
{
	__u8 *code = map_triple();
	int every = probe(code, .sample_period = 1), half = probe(code, .sample_period = 2);
	struct ring rings[] = { map_ring(every, RING_PAGES), map_ring(half, RING_PAGES) };

	call_triple(code, 10000);
	EXPECT_EQ(10000, count_samples(&rings[0]));
	EXPECT_EQ(5000, count_samples(&rings[1]));
	EXPECT_EQ(0, rings[0].others[PERF_RECORD_THROTTLE] + rings[1].others[PERF_RECORD_THROTTLE]);
	EXPECT_EQ(10000, hits(every));
	EXPECT_EQ(10000, hits(half));
}

TEST_HARNESS_MAIN
