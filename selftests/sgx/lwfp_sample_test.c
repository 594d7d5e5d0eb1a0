// SPDX-License-Identifier: GPL-2.0
/* What filters and samples see of an enclave. */
#include "../lwfp/lib/harness.h"

#include "probed.h"

#define RING_PAGES	64
#define SAMPLES		20

static const int gprsgx_order[GPR_COUNT] = {
	PERF_REG_X86_AX, PERF_REG_X86_CX, PERF_REG_X86_DX, PERF_REG_X86_BX,
	PERF_REG_X86_SP, PERF_REG_X86_BP, PERF_REG_X86_SI, PERF_REG_X86_DI,
	PERF_REG_X86_R8, PERF_REG_X86_R9, PERF_REG_X86_R10, PERF_REG_X86_R11,
	PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15,
};

static bool in_enclave(__u64 address)
{
	return address - (long)enclave.base < enclave.size;
}

static void expect_marks(struct __test_metadata *_metadata, const __u64 *regs, long site)
{
	for (unsigned long n = 0; n < GPR_COUNT; n++)
		if (8 * n != GPR_RSP)
			EXPECT_EQ(MARK(n), regs[gprsgx_order[n]]);
	EXPECT_TRUE(in_enclave(regs[PERF_REG_X86_SP]));
	EXPECT_EQ(site, regs[PERF_REG_X86_IP]);
	EXPECT_EQ(RFLAGS_CF, regs[PERF_REG_X86_FLAGS] & RFLAGS_CF);
}

static struct ring sample_site(const void *site)
{
	return map_ring(with_site(open_lwfp(sampling_attr(1), 0, -1), 0, site), 4);
}

/* The host's ax is 3 at every hit. */
TEST(filters_see_the_enclaves_registers)
{
	const struct lwfp_filter_insn odd_laps[] = {
		{ LWFP_OP_REG, .imm = PERF_REG_X86_AX }, { LWFP_OP_CONST, .imm = 1 },
		{ LWFP_OP_AND },
	};
	int set, plain;
	__u8 *site;

	load_probed(OPTIONS());
	site = LOOP("nop");
	set = probe(site);
	ASSERT_EQ(0, set_filter(set, odd_laps, ARRAY_SIZE(odd_laps)));
	EXPECT_EQ(20, run_loop(site, 20, NULL));
	EXPECT_EQ(10, hits(set));
	close(set);

	plain = open_at(site, 0, .config2 = 3, .config = LWFP_CMP_GT << LWFP_CONFIG_CMP_SHIFT |
			PERF_REG_X86_AX << LWFP_CONFIG_REG_SHIFT);
	EXPECT_EQ(20, run_loop(site, 20, NULL));
	EXPECT_EQ(16, hits(plain));
}

TEST(a_hit_has_both_sets_of_registers)
{
	struct lwfp_enclave_state state;
	struct ring samples, states;
	struct sample sample;
	long site;

	load(OPTIONS(.ssa_frame_pages = 4));
	site = ecall(ECALL_SITE, SNIPPET_NOP);
	samples = sample_site((void *)site);
	states = open_states(0, 1);
	EXPECT_EQ(marks_sum(), ecall(ECALL_RUN, SNIPPET_NOP));

	ASSERT_TRUE(next_sample(&samples, &sample));
	EXPECT_EQ(site, sample.ip);
	EXPECT_EQ(site, sample.addr);
	expect_marks(_metadata, sample.intr_regs, site);
	EXPECT_EQ(LEAF_ERESUME, sample.user_regs[PERF_REG_X86_AX]);
	EXPECT_EQ((long)tcs, sample.user_regs[PERF_REG_X86_BX]);
	EXPECT_FALSE(in_enclave(sample.user_regs[PERF_REG_X86_SP]));

	ASSERT_TRUE(next_state(&states, &state));
	EXPECT_EQ(0, state.status);
	EXPECT_EQ((long)enclave.base, state.base);
	EXPECT_EQ(0, state.frame);
	EXPECT_EQ(0, state.stack_len);
	expect_marks(_metadata, state.regs, site);
	EXPECT_FALSE(next_sample(&samples, &sample) || next_state(&states, &state));
}

TEST(a_stack_is_read_as_far_as_it_is_in_use)
{
	const long depths[] = { 0, 1000, 3 * PAGE, 9 * PAGE }, most = 8 * PAGE;
	struct lwfp_enclave_state state;
	struct ring states;
	__u8 *site;

	load_probed(OPTIONS());
	site = INSTALL("sub rsp, rdi; push rdi", "pop rax", "add rsp, rdi; ret");
	sample_site(site);
	states = open_states(most, RING_PAGES);

	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		const __u8 *stack;
		long in_use, top;

		EXPECT_EQ(depths[i], run(site, depths[i]));
		stack = next_state(&states, &state);
		ASSERT_TRUE(stack);
		/* The state is that before the instruction. */
		memcpy(&top, stack, sizeof(top));
		EXPECT_EQ(depths[i], top);
		/* The thread page lies between the stack and the TCS. */
		in_use = (long)tcs - PAGE - state.regs[PERF_REG_X86_SP];
		EXPECT_EQ(in_use < most ? in_use : most, state.stack_len);
	}
}

TEST(nested_frames_come_innermost_first)
{
	const int frames = LWFP_MAX_ENCLAVE_FRAMES + 2;
	struct lwfp_enclave_state state;
	struct ring states;
	__u8 *stop, *site;

	load_probed(OPTIONS(.ssa_frames = frames, .ssa_frame_pages = 2));
	stop = INSTALL("", "ud2", "");
	site = INSTALL("", "nop", "ret");
	sample_site(site);
	states = open_states(64, RING_PAGES);

	for (int depth = 1; depth < frames; depth++) {
		ASSERT_EQ(VECTOR_UD, try_call(entry_of(stop), depth - 1));
		run(site, depth);
		for (int frame = depth; frame >= 0; frame--) {
			if (frame && depth - frame >= LWFP_MAX_ENCLAVE_FRAMES - 1)
				continue;
			ASSERT_TRUE(next_state(&states, &state));
			EXPECT_EQ(frame, state.frame);
			EXPECT_EQ(frame, state.regs[PERF_REG_X86_DI]);
			EXPECT_EQ((long)(frame == depth ? site : stop),
				  state.regs[PERF_REG_X86_IP]);
		}
		EXPECT_FALSE(next_state(&states, &state));
	}
}

static struct spin spin;
static struct ring clock_states;

static void stop_when_sampled(int signal, siginfo_t *info, void *context)
{
	spin.stop = clock_states.page->data_head >= SAMPLES * sizeof(struct lwfp_enclave_state);
}

struct clock_sample {
	struct perf_event_header header;
	__u64 nr, time, exits;
	__u64 abi, ax, cx, ip;
};

/* A late timer takes several samples at one exit, which one state then serves. */
struct sampled {
	long samples, exits;
};

static int open_in_group(struct perf_event_attr attr, int leader)
{
	attr.size = sizeof(attr);
	attr.exclude_kernel = 1;
	return syscall(SYS_perf_event_open, &attr, 0, -1, leader, 0);
}

/* Counts the samples that were taken at an asynchronous exit, and those exits. */
static struct sampled sample_the_clock(void)
{
	const struct clock_sample *sample;
	struct sampled sampled = {};
	struct ring samples;
	__u64 last_exit = 0;
	int clock;

	clock_states = open_states(0, RING_PAGES);
	clock = open_in_group((struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 1000000,
		.disabled = 1,
		.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER,
		.read_format = PERF_FORMAT_GROUP,
		.sample_regs_user = 1 << PERF_REG_X86_AX | 1 << PERF_REG_X86_CX |
				    1 << PERF_REG_X86_IP,
	}, -1);
	must(open_in_group((struct perf_event_attr){ pmu_type("lwfp"), .config = SOURCE(AEX) },
			   clock) >= 0);
	samples = map_ring(clock, RING_PAGES);
	on_signal(SIGALRM, stop_when_sampled, SA_RESTART);
	must(!ioctl(clock, PERF_EVENT_IOC_ENABLE));
	set_ticker(10000);
	must(ecall(ECALL_SPIN, (long)&spin));
	set_ticker(0);
	must(!ioctl(clock, PERF_EVENT_IOC_DISABLE));

	while ((sample = (const struct clock_sample *)next_sample_record(&samples))) {
		if (sample->ax != LEAF_ERESUME || sample->cx != sample->ip)
			continue;
		sampled.samples++;
		sampled.exits += sample->exits != last_exit;
		last_exit = sample->exits;
	}
	must(sampled.exits);
	return sampled;
}

TEST(clock_samples_are_followed_by_the_state)
{
	struct lwfp_enclave_state state;
	struct sampled sampled;
	long states = 0;

	load(OPTIONS());
	sampled = sample_the_clock();
	for (; next_state(&clock_states, &state); states++) {
		EXPECT_EQ(0, state.status);
		EXPECT_TRUE(in_enclave(state.regs[PERF_REG_X86_IP]));
	}
	EXPECT_LE(sampled.exits, states);
	EXPECT_GE(sampled.samples, states);
	/* Sampling alone needs no opting in. */
	EXPECT_FALSE(opted_in(0));
}

struct fault_sample {
	struct perf_event_header header;
	__u64 ip, addr;
};

struct state_sample {
	struct perf_event_header header;
	__u64 ip;
	__u32 raw_size;
	__u8 raw[];
};

/* By the time that the state is read, the kernel has sent the thread to the vDSO's handler. */
TEST(the_state_of_a_fault_has_the_ip_of_its_sample)
{
	const struct state_sample *record;
	const struct fault_sample *fault;
	__u64 sampled_at = 0, state_at = 0;
	struct lwfp_enclave_state state;
	struct ring faults, states;
	__u8 *load;

	load_probed(OPTIONS());
	load = INSTALL("", "mov rax, [rdi]", "");
	states = map_ring(open_set(0, .config = SOURCE(ENCLAVE_STATE), .sample_period = 1,
				   .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_RAW), RING_PAGES);
	faults = map_ring(open_in_group((struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR,
	}, -1), RING_PAGES);
	ASSERT_EQ(VECTOR_PF, try_call(entry_of(load), 0));

	while ((fault = (const struct fault_sample *)next_sample_record(&faults)))
		if (!fault->addr)
			sampled_at = fault->ip;
	while ((record = (const struct state_sample *)next_sample_record(&states))) {
		memcpy(&state, record->raw, sizeof(state));
		if (state.regs[PERF_REG_X86_IP] == (long)load)
			state_at = record->ip;
	}
	EXPECT_NE(0, sampled_at);
	EXPECT_EQ(sampled_at, state_at);
}

TEST(a_production_enclave_shows_only_that_it_ran)
{
	const __u64 no_regs[PERF_REG_X86_64_MAX] = {};
	struct lwfp_enclave_state state;
	struct sampled sampled;
	long states = 0;

	load(OPTIONS(.production = true));
	sampled = sample_the_clock();
	for (; next_state(&clock_states, &state); states++) {
		EXPECT_EQ(-EPERM, state.status);
		EXPECT_EQ((long)enclave.base, state.base);
		EXPECT_EQ(0, state.stack_len);
		EXPECT_EQ(0, memcmp(state.regs, no_regs, sizeof(no_regs)));
	}
	EXPECT_LE(sampled.exits, states);
	EXPECT_GE(sampled.samples, states);
}

TEST_HARNESS_MAIN
