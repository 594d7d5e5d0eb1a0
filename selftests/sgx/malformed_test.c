// SPDX-License-Identifier: GPL-2.0
/* A bad TCS or SSA frame is a fault for the thread, and nothing worse. */

#include "../lwfp/lib/harness.h"

#include "helpers.h"

#define NONCANONICAL	(1UL << 62)

FIXTURE(bad)
{
};

FIXTURE_VARIANT(bad)
{
	enum { IN_TCS, IN_XSAVE, IN_GPRSGX } place;
	size_t offset;
	uint64_t value;
	int vector;
};

FIXTURE_VARIANT_ADD(bad, no_frames) { IN_TCS, TCS_CSSA, 0, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, unaligned_ssa) { IN_TCS, TCS_OSSA, 8, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, read_only_ssa) { IN_TCS, TCS_OSSA, 0, VECTOR_PF };
FIXTURE_VARIANT_ADD(bad, ssa_outside) { IN_TCS, TCS_OSSA, -(1UL << 40), VECTOR_PF };
FIXTURE_VARIANT_ADD(bad, entry) { IN_TCS, TCS_OENTRY, NONCANONICAL, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, fs_offset) { IN_TCS, TCS_OFSBASE, NONCANONICAL, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, gs_offset) { IN_TCS, TCS_OGSBASE, NONCANONICAL, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, mxcsr) { IN_XSAVE, XSAVE_MXCSR, UINT32_MAX, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, state_outside_xfrm) { IN_XSAVE, XSAVE_XSTATE_BV, 0x203, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, compacted_state) { IN_XSAVE, XSAVE_XCOMP_BV, 1UL << 63 | 3, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, rip) { IN_GPRSGX, GPR_RIP, NONCANONICAL, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, fs_base) { IN_GPRSGX, GPR_FSBASE, NONCANONICAL, VECTOR_GP };
FIXTURE_VARIANT_ADD(bad, gs_base) { IN_GPRSGX, GPR_GSBASE, NONCANONICAL, VECTOR_GP };

FIXTURE_SETUP(bad)
{
	lay_out(OPTIONS());
}

FIXTURE_TEARDOWN(bad)
{
}

static char *stop_at_ud2(void)
{
	long after_site = ecall(ECALL_AFTER_SITE, SNIPPET_UD2);

	if (try_call(ECALL_RUN, SNIPPET_UD2) != VECTOR_UD)
		exit(1);
	poke(gprsgx(0) + GPR_RIP, after_site);
	return gprsgx(0);
}

TEST_F(bad, faults)
{
	uint64_t good;
	char *field;

	if (variant->place == IN_TCS) {
		*(uint64_t *)planned_tcs(variant->offset) = variant->value;
		launch();
		EXPECT_EQ(variant->vector, try_call(ECALL_RUN, SNIPPET_NOP));
		EXPECT_EQ(LEAF_EENTER, thread.run.function);
		return;
	}

	launch();
	stop_at_ud2();
	field = (variant->place == IN_XSAVE ? ssa_frame(0) : gprsgx(0)) + variant->offset;
	good = peek(field);
	poke(field, variant->value);
	EXPECT_EQ(variant->vector, try_resume());
	EXPECT_EQ(1, cssa());

	poke(field, good);
	EXPECT_EQ(marks_sum(), resume_ecall());
}

TEST(what_is_not_a_tcs)
{
	static _Alignas(PAGE) char host_page[PAGE] = { 1 };

	load(OPTIONS(.heap_pages = 1));
	thread.run.tcs = (uintptr_t)tcs + 8;
	EXPECT_EQ(VECTOR_GP, try_call(ECALL_RUN, SNIPPET_NOP));
	thread.run.tcs = (uintptr_t)enclave.heap;
	EXPECT_EQ(VECTOR_PF, try_call(ECALL_RUN, SNIPPET_NOP));
	thread.run.tcs = (uintptr_t)host_page;
	EXPECT_EQ(VECTOR_PF, try_call(ECALL_RUN, SNIPPET_NOP));
	thread.run.tcs = 0;
	EXPECT_EQ(VECTOR_PF, try_call(ECALL_RUN, SNIPPET_NOP));
}

static bool resume_failed_entry(struct enclave_thread *caller)
{
	bool first = caller->run.function == LEAF_EENTER;

	if (first)
		caller->run.tcs = (uintptr_t)tcs;
	return first;
}

TEST(nothing_to_resume)
{
	load(OPTIONS());
	thread.run.tcs = 0;
	thread.exception = resume_failed_entry;
	EXPECT_EQ(-1, enclave_call(&thread, ECALL_RUN, NULL, NULL));
	EXPECT_EQ(LEAF_ERESUME, thread.run.function);
	EXPECT_EQ(VECTOR_GP, thread.run.exception_vector);
}

TEST(reserved_tcs_flags)
{
	load(OPTIONS());
	poke(tcs + TCS_FLAGS, 1UL << 40);
	EXPECT_EQ(VECTOR_GP, try_call(ECALL_RUN, SNIPPET_NOP));
}

TEST(host_code_does_not_run_inside)
{
	load(OPTIONS());
	poke(stop_at_ud2() + GPR_RIP, (uintptr_t)abort);
	EXPECT_EQ(VECTOR_GP, try_resume());
	EXPECT_EQ((uintptr_t)abort, peek(gprsgx(0) + GPR_RIP));
}

TEST(saved_flags_give_no_privilege)
{
	const uint64_t trap_interrupt_iopl_vm = 0x23300, interrupt = 0x200;
	long site;

	load(OPTIONS());
	site = ecall(ECALL_SITE, SNIPPET_UD2);
	poke(stop_at_ud2() + GPR_RFLAGS, trap_interrupt_iopl_vm ^ interrupt);
	poke(gprsgx(0) + GPR_RIP, site);
	ASSERT_EQ(VECTOR_UD, try_resume());
	EXPECT_EQ(interrupt, peek(gprsgx(0) + GPR_RFLAGS) & trap_interrupt_iopl_vm);
}

TEST(random_xsave_areas)
{
	uint64_t area[(XSAVE_YMM0_HIGH + 8) / 8], good[ARRAY_SIZE(area)];
	int refused = 0, resumed = 0;
	long site;

	load(OPTIONS());
	site = ecall(ECALL_SITE, SNIPPET_UD2);
	poke(stop_at_ud2() + GPR_RIP, site);
	ASSERT_TRUE(debug_read(ssa_frame(0), good, sizeof(good)));

	srand48(1);
	for (int round = 0; round < 200; round++) {
		int vector;

		memcpy(area, good, sizeof(area));
		for (int i = 0; i < 8; i++)
			area[lrand48() % ARRAY_SIZE(area)] = mrand48();
		ASSERT_TRUE(debug_write(ssa_frame(0), area, sizeof(area)));

		vector = try_resume();
		ASSERT_TRUE(vector == VECTOR_GP || vector == VECTOR_UD);
		refused += vector == VECTOR_GP;
		resumed += vector == VECTOR_UD;
	}
	EXPECT_LT(0, refused);
	EXPECT_LT(0, resumed);
}

TEST_HARNESS_MAIN
