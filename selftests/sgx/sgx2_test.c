// SPDX-License-Identifier: GPL-2.0
/* The parts of SGX2 that Linux's own tests leave out. */
#include "../lwfp/lib/harness.h"

#include "probed.h"

#define NEW_PAGE	(INFO_REG | INFO_R | INFO_W | INFO_PENDING)

static __u8 *load_with_spare_pages(void)
{
	load_probed(OPTIONS(.ssa_frames = 4));
	return map_spare_pages();
}

TEST(a_pending_page_is_closed_until_it_is_accepted)
{
	__u8 *page = load_with_spare_pages();
	long word = 1;

	ASSERT_EQ(VECTOR_PF, try_call(ECALL_LOAD, (long)page));
	EXPECT_EQ(PF_ERROR_SGX | 5, thread.run.exception_error_code);
	EXPECT_FALSE(debug_read(page, &word, sizeof(word)));
	EXPECT_FALSE(debug_write(page, &word, sizeof(word)));
	EXPECT_EQ(ERROR_NOT_MODIFIABLE, restrict_page(page, INFO_R));
	EXPECT_EQ(VECTOR_PF, try_leaf(LEAF_EMODPE, secinfo(INFO_X), page, NULL));

	EXPECT_EQ(ERROR_MISMATCH, accept_page(page, NEW_PAGE | INFO_X));
	EXPECT_EQ(VECTOR_GP, try_leaf(LEAF_EACCEPT, secinfo(INFO_REG | INFO_R), page, NULL));
	ASSERT_EQ(0, accept_page(page, NEW_PAGE));
	EXPECT_EQ(ERROR_MISMATCH, accept_page(page, NEW_PAGE));
	EXPECT_EQ(0, resume_ecall());
	EXPECT_EQ(0, peek(page));
}

TEST(execution_follows_the_epcm)
{
	__u8 *page = load_with_spare_pages();

	ASSERT_EQ(0, accept_page(page, NEW_PAGE));
	ASSERT_TRUE(debug_write(page, copied_triple().bytes, copied_triple().size));
	ASSERT_EQ(VECTOR_PF, try_call((long)page, 5));
	EXPECT_EQ(PF_ERROR_SGX | 0x15, thread.run.exception_error_code);
	run_leaf(LEAF_EMODPE, secinfo(INFO_X), page, NULL);
	EXPECT_EQ(15, resume_ecall());

	/* The page tables come first. */
	ASSERT_EQ(0, mprotect(page, PAGE, PROT_READ));
	ASSERT_EQ(VECTOR_PF, try_call((long)page, 5));
	EXPECT_EQ(0x15, thread.run.exception_error_code);

	ASSERT_EQ(0, restrict_page(page, INFO_R));
	ASSERT_EQ(0, mprotect(page, PAGE, RWX));
	EXPECT_EQ(VECTOR_PF, try_resume());
	EXPECT_EQ(PF_ERROR_SGX | 0x15, thread.run.exception_error_code);
}

TEST(eacceptcopy_fills_a_page_and_sets_its_rights)
{
	__u8 *page = load_with_spare_pages();
	__u8 *info = secinfo(INFO_REG | INFO_R | INFO_X);

	ASSERT_TRUE(debug_write(data, copied_triple().bytes, copied_triple().size));
	EXPECT_EQ(VECTOR_GP, try_leaf(LEAF_EACCEPTCOPY, info, page, data + 64));
	ASSERT_EQ(0, run_leaf(LEAF_EACCEPTCOPY, info, page, data));
	EXPECT_EQ(ERROR_MISMATCH, run_leaf(LEAF_EACCEPTCOPY, info, page, data));
	EXPECT_EQ(21, ecall((long)page, 7));
	EXPECT_EQ(VECTOR_PF, try_call(ECALL_INCREMENT, (long)page));
	EXPECT_EQ(PF_ERROR_SGX | 7, thread.run.exception_error_code);
}

TEST(a_new_tcs_is_closed_until_it_is_accepted)
{
	__u8 *page = load_with_spare_pages();
	long flags;

	make_tcs(page);
	EXPECT_FALSE(debug_read(page + TCS_FLAGS, &flags, sizeof(flags)));
	EXPECT_EQ(ERROR_MISMATCH, accept_page(page, INFO_TRIM | INFO_MODIFIED));
	ASSERT_EQ(0, accept_page(page, INFO_TCS | INFO_MODIFIED));
	EXPECT_EQ(0, peek(page + TCS_FLAGS));

	/* One with no frames. */
	ASSERT_EQ(0, accept_page(page + PAGE, NEW_PAGE));
	ASSERT_EQ(0, mprotect(page + PAGE, PAGE, PROT_READ | PROT_WRITE));
	ASSERT_EQ(0, retype_page(page + PAGE, INFO_TCS));
	EXPECT_EQ(VECTOR_GP,
		  try_leaf(LEAF_EACCEPT, secinfo(INFO_TCS | INFO_MODIFIED), page + PAGE, NULL));
}

TEST_HARNESS_MAIN
