// SPDX-License-Identifier: GPL-2.0
/* Asynchronous exits: what goes into the SSA, and what is left for the kernel. */

#include "../lwfp/lib/harness.h"
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "helpers.h"

#define UD2_SIZE	2
#define XFRM_AVX	7

FIXTURE(exception)
{
};

FIXTURE_VARIANT(exception)
{
	enum snippet_number snippet;
	int vector;
	uint32_t exit_info;
	unsigned int frame_pages;
};

FIXTURE_VARIANT_ADD(exception, ud2) { SNIPPET_UD2, VECTOR_UD, EXITINFO_UD, 1 };
FIXTURE_VARIANT_ADD(exception, ud2_in_a_large_frame) { SNIPPET_UD2, VECTOR_UD, EXITINFO_UD, 4 };
FIXTURE_VARIANT_ADD(exception, int3_without_dbgoptin) { SNIPPET_INT3, VECTOR_UD, EXITINFO_UD, 1 };
FIXTURE_VARIANT_ADD(exception, syscall) { SNIPPET_SYSCALL, VECTOR_UD, EXITINFO_UD, 1 };
FIXTURE_VARIANT_ADD(exception, int_80) { SNIPPET_INT_80, VECTOR_UD, EXITINFO_UD, 1 };
FIXTURE_VARIANT_ADD(exception, int_3) { SNIPPET_INT_3, VECTOR_UD, EXITINFO_UD, 1 };
FIXTURE_VARIANT_ADD(exception, int_4) { SNIPPET_INT_4, VECTOR_UD, EXITINFO_UD, 1 };
FIXTURE_VARIANT_ADD(exception, port_in) { SNIPPET_PORT_IN, VECTOR_UD, EXITINFO_UD, 1 };
FIXTURE_VARIANT_ADD(exception, avx_outside_xfrm) { SNIPPET_AVX, VECTOR_UD, EXITINFO_UD, 1 };
FIXTURE_VARIANT_ADD(exception, divide) { SNIPPET_DIVIDE, VECTOR_DE, EXITINFO_DE, 2 };
FIXTURE_VARIANT_ADD(exception, bad_enclu_leaf) { SNIPPET_BAD_ENCLU, VECTOR_GP, 0, 1 };

FIXTURE_SETUP(exception)
{
	load(OPTIONS(.ssa_frame_pages = variant->frame_pages));
}

FIXTURE_TEARDOWN(exception)
{
}

TEST_F(exception, is_saved_and_resumed)
{
	long site = ecall(ECALL_SITE, variant->snippet);
	long after_site = ecall(ECALL_AFTER_SITE, variant->snippet);
	char *saved = gprsgx(0);

	ASSERT_EQ(variant->vector, try_call(ECALL_RUN, variant->snippet));
	EXPECT_EQ(LEAF_ERESUME, thread.run.function);
	EXPECT_EQ(1, cssa());

	for (unsigned long n = 0; n < GPR_COUNT; n++)
		if (8 * n != GPR_RSP)
			EXPECT_EQ(MARK(n), peek(saved + 8 * n));
	EXPECT_GT(enclave.size, peek(saved + GPR_RSP) - (uintptr_t)enclave.base);
	EXPECT_EQ(site, peek(saved + GPR_RIP));
	EXPECT_EQ(RFLAGS_CF | RFLAGS_RF, peek(saved + GPR_RFLAGS) & (RFLAGS_CF | RFLAGS_RF));
	EXPECT_EQ(variant->exit_info, (uint32_t)peek(saved + GPR_EXITINFO));
	EXPECT_EQ((uintptr_t)enclave.base + peek(tcs + TCS_OFSBASE), peek(saved + GPR_FSBASE));
	EXPECT_EQ((uintptr_t)enclave.base + peek(tcs + TCS_OGSBASE), peek(saved + GPR_GSBASE));
	EXPECT_EQ(MARK(XMM_MARK), peek(ssa_frame(0) + XSAVE_XMM0));

	poke(saved + GPR_RIP, after_site);
	EXPECT_EQ(marks_sum(), resume_ecall());
	EXPECT_EQ(0, cssa());
}

TEST(avx_state_is_saved_if_in_xfrm)
{
	if (!__builtin_cpu_supports("avx2"))
		SKIP(return, "no AVX2");

	load(OPTIONS(.xfrm = XFRM_AVX));
	/* Follow the instruction, which fills YMM1, with a UD2. */
	ASSERT_TRUE(debug_write((void *)ecall(ECALL_AFTER_SITE, SNIPPET_AVX), "\x0f\x0b",
				UD2_SIZE));
	ASSERT_EQ(VECTOR_UD, try_call(ECALL_RUN, SNIPPET_AVX));
	EXPECT_EQ(UINT64_MAX, peek(ssa_frame(0) + XSAVE_YMM0_HIGH + 16));
}

static ucontext_t at_exit;
static struct _libc_fpstate fpu_at_exit;
static uint64_t saved_ursp, saved_urbp, saved_exit_info;
static long loop_site, loop_end;
/* Reached through FS, so only if the host's base is back. */
static __thread int loop_exits;

static void end_loop(int signal, siginfo_t *info, void *context)
{
	char *saved = gprsgx(0);

	if (!cssa() || peek(saved + GPR_RIP) != loop_site)
		return;

	at_exit = *(ucontext_t *)context;
	fpu_at_exit = *at_exit.uc_mcontext.fpregs;
	saved_ursp = peek(saved + GPR_URSP);
	saved_urbp = peek(saved + GPR_URBP);
	saved_exit_info = (uint32_t)peek(saved + GPR_EXITINFO);
	poke(saved + GPR_RIP, loop_end);
	loop_exits++;
}

TEST(a_signal_sees_scrubbed_registers)
{
	const int zeroed[] = { REG_RDX, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11,
			       REG_R12, REG_R13, REG_R14, REG_R15 };
	const struct itimerval often = { { 0, 20000 }, { 0, 20000 } };
	const greg_t *regs = at_exit.uc_mcontext.gregs;

	load(OPTIONS());
	loop_site = ecall(ECALL_SITE, SNIPPET_LOOP);
	loop_end = ecall(ECALL_AFTER_SITE, SNIPPET_LOOP);
	handle_signal(SIGPROF, end_loop);
	ASSERT_EQ(0, setitimer(ITIMER_PROF, &often, NULL));
	EXPECT_EQ(marks_sum(), ecall(ECALL_RUN, SNIPPET_LOOP));
	ASSERT_EQ(1, loop_exits);

	EXPECT_EQ(LEAF_ERESUME, regs[REG_RAX]);
	EXPECT_EQ((greg_t)tcs, regs[REG_RBX]);
	EXPECT_EQ(regs[REG_RIP], regs[REG_RCX]);
	EXPECT_EQ(0, memcmp((void *)regs[REG_RIP], "\x0f\x01\xd7", 3));
	EXPECT_EQ(saved_ursp, regs[REG_RSP]);
	EXPECT_EQ(saved_urbp, regs[REG_RBP]);
	for (size_t i = 0; i < ARRAY_SIZE(zeroed); i++)
		EXPECT_EQ(0, regs[zeroed[i]]);
	EXPECT_EQ(0, regs[REG_EFL] & RFLAGS_ARITHMETIC);
	EXPECT_EQ(0, fpu_at_exit._xmm[0].element[0]);
	EXPECT_EQ(0x37f, fpu_at_exit.cwd);
	EXPECT_EQ(0x1fb0, fpu_at_exit.mxcsr);
	EXPECT_EQ(0, saved_exit_info);
}

TEST(perf_samples_only_the_aep)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 1000000,
		.sample_type = PERF_SAMPLE_IP,
		.exclude_kernel = 1,
		.inherit = 1,
	};
	const int nr_samples = 100;
	struct perf_event_mmap_page *ring;
	struct {
		struct perf_event_header header;
		char *ip;
	} *samples;
	struct spinner spinner;
	int event, at_enclu = 0;
	cpu_set_t one_cpu = {};

	load(OPTIONS());
	CPU_SET(sched_getcpu(), &one_cpu);
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(one_cpu), &one_cpu));
	event = syscall(SYS_perf_event_open, &attr, 0, sched_getcpu(), -1, 0);
	if (event < 0 && errno == EACCES)
		SKIP(return, "perf_event_paranoid forbids sampling");
	ring = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
	ASSERT_NE(MAP_FAILED, ring);
	samples = (void *)((char *)ring + PAGE);

	start_spinner(&spinner, 0);
	while (__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) < nr_samples * sizeof(*samples))
		sched_yield();
	EXPECT_TRUE(stop_spinner(&spinner));

	for (int i = 0; i < nr_samples; i++) {
		ASSERT_EQ(PERF_RECORD_SAMPLE, samples[i].header.type);
		ASSERT_LE(enclave.size, (size_t)(samples[i].ip - enclave.base));
		at_enclu += !memcmp(samples[i].ip, "\x0f\x01\xd7", 3);
	}
	EXPECT_LT(0, at_enclu);
}

TEST(a_page_fault_hides_its_offset)
{
	char *hole = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	load(OPTIONS());
	ASSERT_EQ(VECTOR_PF, try_call(ECALL_LOAD, (long)hole + 0x128));
	EXPECT_EQ((uintptr_t)hole, thread.run.exception_addr);
	EXPECT_EQ(0, (uint32_t)peek(gprsgx(0) + GPR_EXITINFO));

	ASSERT_EQ(0, mprotect(hole, PAGE, PROT_READ));
	EXPECT_EQ(0, resume_ecall());
}

TEST(exinfo_has_the_whole_address)
{
	load(OPTIONS(.miscselect = MISCSELECT_EXINFO));
	ASSERT_EQ(VECTOR_PF, try_call(ECALL_INCREMENT, 0x1128));
	EXPECT_EQ(EXITINFO_PF, (uint32_t)peek(gprsgx(0) + GPR_EXITINFO));
	EXPECT_EQ(0x1128, peek(gprsgx(0) + EXINFO_MADDR));
	EXPECT_EQ(6, (uint32_t)peek(gprsgx(0) + EXINFO_ERRCD));
}

TEST(frames_nest_until_they_run_out)
{
	const unsigned int frames = 4;
	long site;

	load(OPTIONS(.ssa_frames = frames, .ssa_frame_pages = 2));
	site = ecall(ECALL_SITE, SNIPPET_UD2);

	for (unsigned int depth = 1; depth <= frames; depth++) {
		ASSERT_EQ(VECTOR_UD, try_call(ECALL_RUN, SNIPPET_UD2));
		EXPECT_EQ(depth, cssa());
		EXPECT_EQ(site, peek(gprsgx(depth - 1) + GPR_RIP));
	}
	EXPECT_EQ(VECTOR_GP, try_call(ECALL_RUN, SNIPPET_NOP));
	EXPECT_EQ(LEAF_EENTER, thread.run.function);

	poke(gprsgx(frames - 1) + GPR_RIP, site + UD2_SIZE);
	EXPECT_EQ(marks_sum(), resume_ecall());
	for (unsigned int depth = frames - 1; depth; depth--) {
		EXPECT_EQ(site + UD2_SIZE, ecall(ECALL_SKIP, UD2_SIZE));
		EXPECT_EQ(marks_sum(), resume_ecall());
	}
	EXPECT_EQ(0, cssa());
}

TEST_HARNESS_MAIN
