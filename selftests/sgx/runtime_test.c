// SPDX-License-Identifier: GPL-2.0
/* What real runtimes rely on: the abort page, compacted state and AEX-Notify. */
#include "../lwfp/lib/harness.h"
#include <dlfcn.h>

#include "probed.h"

#define SECRET		0x5ec2e75ec2e7
#define COMPACTED	(1UL << 63)
#define XFRM_AVX	7

#define HOST(before, insn, after)	call(CODE(before ";" insn ";" after), (long)data)

TEST(the_host_loads_all_ones)
{
	static __u8 copy[100];

	load_probed(OPTIONS());
	poke(data, SECRET);
	EXPECT_EQ(-1, HOST("", "mov rax, [rdi]", "ret"));
	EXPECT_EQ(0xffffffff, HOST("or rax, -1", "mov eax, [rdi]", "ret"));
	EXPECT_EQ(0xff00, HOST("xor eax, eax", "mov ah, [rdi]", "ret"));
	EXPECT_EQ(0xffff, HOST("", "movzx r9d, word ptr [rdi]", "mov rax, r9; ret"));
	EXPECT_EQ(-1, HOST("", "movsx rax, byte ptr [rdi]", "ret"));
	EXPECT_EQ(-1, HOST("pxor xmm9, xmm9", "movups xmm9, [rdi]", "movq rax, xmm9; ret"));
	EXPECT_EQ(-1, HOST("mov rsi, rdi; push 0; mov rdi, rsp; mov ecx, 8", "rep movsb",
			   "pop rax; ret"));
	EXPECT_EQ(-1, call(CODE("mov rax, [rdi]; ret"), (long)tcs + TCS_OSSA));

	/* The C library's, which on this processor may use registers that the model does not. */
	if (!__builtin_cpu_supports("avx512f")) {
		typeof(memcpy) *copy_bytes = dlsym(RTLD_DEFAULT, "memcpy");

		copy_bytes(copy, data, sizeof(copy));
		for (size_t i = 0; i < sizeof(copy); i++)
			ASSERT_EQ(0xff, copy[i]);
	}
}

TEST(the_hosts_stores_are_dropped)
{
	load_probed(OPTIONS());
	poke(data, SECRET);
	HOST("", "mov qword ptr [rdi], 1", "ret");
	HOST("", "movups [rdi], xmm0", "ret");
	EXPECT_EQ((long)data + 24, HOST("mov ecx, 3", "rep stosq", "mov rax, rdi; ret"));
	EXPECT_EQ(SECRET, ecall(ECALL_LOAD, (long)data));
}

TEST(state_goes_through_the_compacted_format)
{
	__u8 *save, *restore, *area;

	if (!__builtin_cpu_supports("avx2"))
		SKIP(return, "no AVX2");
	load_probed(OPTIONS(.xfrm = XFRM_AVX));
	/* Across two pages, neither of which is mapped yet. */
	area = data + PAGE - XSAVE_XSTATE_BV;
	save = INSTALL("vpcmpeqd ymm1, ymm1, ymm1; or eax, -1; or edx, -1", "xsavec64 [rdi]",
		       "ret");
	restore = INSTALL("vpcmpeqd ymm2, ymm2, ymm2; vpxor xmm1, xmm1, xmm1;"
			  "or eax, -1; or edx, -1", "xrstor64 [rdi]",
			  "vextracti128 xmm0, ymm1, 1; vmovq rax, xmm0; ret");

	run(save, (long)area);
	EXPECT_EQ(COMPACTED | XFRM_AVX, peek(area + XSAVE_XCOMP_BV));
	EXPECT_EQ(UINT64_MAX, peek(area + XSAVE_XMM0 + 16));
	EXPECT_EQ(-1, run(restore, (long)area));

	/* A runtime's area for resetting the state has no component at all. */
	poke(area + XSAVE_XSTATE_BV, 0);
	poke(area + XSAVE_XCOMP_BV, COMPACTED);
	EXPECT_EQ(0, run(restore, (long)area));

	poke(area + XSAVE_XSTATE_BV, 2);
	EXPECT_EQ(VECTOR_GP, try_call(entry_of(restore), (long)area));
	EXPECT_EQ(VECTOR_GP, try_call(entry_of(save), (long)area + 16));
}

/* The entry point faults. When notified, it drops its frame and returns the CSSA that it had. */
static __u8 *load_notified(const struct enclave_options *options)
{
	lay_out_probed(options);
	*(__u64 *)planned_tcs(TCS_OENTRY) = enclave.heap - enclave.base;
	launch();
	return INSTALL("test eax, eax; jnz 2f", "ud2",
		       "2: mov esi, eax; mov eax, 9; enclu;"
		       "mov rbx, rcx; or rdi, -1; mov eax, 4; enclu");
}

static void ask_to_be_notified(void)
{
	must(debug_write(gprsgx(0) + GPR_AEXNOTIFY, "\1", 1));
}

TEST(eresume_notifies_a_frame_that_asks)
{
	load_notified(OPTIONS(.aex_notify = true));
	ASSERT_EQ(VECTOR_UD, try_call(0, 0));
	ASSERT_EQ(VECTOR_UD, try_resume());
	ask_to_be_notified();
	EXPECT_EQ(1, resume_ecall());
	EXPECT_EQ(0, cssa());
}

TEST(a_notification_needs_a_frame)
{
	load_notified(OPTIONS(.aex_notify = true, .ssa_frames = 1));
	ASSERT_EQ(VECTOR_UD, try_call(0, 0));
	ask_to_be_notified();
	EXPECT_EQ(VECTOR_GP, try_resume());
}

TEST(only_a_debugger_turns_notifications_off)
{
	load_notified(OPTIONS(.aex_notify = true));
	ask_to_be_notified();
	poke(tcs + TCS_FLAGS, 0);
	EXPECT_EQ(VECTOR_GP, try_call(0, 0));
	poke(tcs + TCS_FLAGS, DBGOPTIN);
	ASSERT_EQ(VECTOR_UD, try_call(0, 0));
	EXPECT_EQ(VECTOR_UD, try_resume());
	/* An exit leaves the request as it is. */
	EXPECT_EQ(1, byte_at(gprsgx(0) + GPR_AEXNOTIFY));
}

TEST(edeccssa_needs_a_frame_below)
{
	load_probed(OPTIONS());
	EXPECT_EQ(VECTOR_GP, try_leaf(LEAF_EDECCSSA, NULL, NULL, NULL));
}

TEST_HARNESS_MAIN
