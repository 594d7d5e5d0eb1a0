// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/branch_scan.hpp"

#include <gtest/gtest.h>

namespace nee {
namespace {

using namespace std::string_view_literals;

TEST(BranchScan, JumpsOfEitherLengthAreFound)
{
	// dec %rdi; then jg to it, short and far; ret
	EXPECT_TRUE(may_jump_to("\x48\xff\xcf\x7f\xfb\xc3", 0x1000, 0x1000));
	EXPECT_TRUE(may_jump_to("\x48\xff\xcf\x0f\x8f\xf7\xff\xff\xff", 0x1000, 0x1000));
	// A call of itself is no loop.
	EXPECT_FALSE(may_jump_to("\xe8\xfb\xff\xff\xff\xc3", 0x1000, 0x1000));

	const auto found = far_branches_to("\xe8\x10\0\0\0\xe9\x0b\0\0\0"sv, 0x1000, {0x1015});
	ASSERT_EQ(found.size(), 2U);
	EXPECT_TRUE(found[0].call && found[0].end == 0x1005 && !found[1].call);
}

TEST(BranchScan, VectorInstructionsThatUprobesTakeForBranches)
{
	// vmovdqu %xmm0, (%rdi); vpbroadcastb %esi, %ymm16; vpor %xmm1, %xmm0, %xmm0
	for (const char *code :
	     {"\xc5\xfa\x7f\x07", "\x62\xe2\x7d\x28\x7a\xc6", "\xc5\xf9\xeb\xc1"})
		EXPECT_TRUE(is_mistaken_for_branch(code));
	// vmovd %esi, %xmm0; jg; too little to tell
	for (const char *code : {"\xc5\xf9\x6e\xc6", "\x7f\xfb", "\xc5\xfa", ""})
		EXPECT_FALSE(is_mistaken_for_branch(code));
}

} // namespace
} // namespace nee
