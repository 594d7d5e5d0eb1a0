// SPDX-License-Identifier: GPL-2.0
#include "nee/record/earlier_stacks.hpp"

#include <gtest/gtest.h>

namespace nee {
namespace {

using Stack = std::vector<KnownFrame>;

constexpr pid_t THREAD = 7;
constexpr KnownFrame LEAF = {0x10, 0x1000, 1}, SHARED = {0x20, 0x2000, 2}, CUT = {0x30, 0x3000};
constexpr KnownFrame LEFT = {0x40, 0x4000, 4}, RIGHT = {0x50, 0x4000, 5}, ROOT = {0x60, 0x5000};

class EarlierStacksTest : public testing::Test {
protected:
	void SetUp() override { earlier.remember(THREAD, {SHARED, CUT, LEFT, ROOT}); }

	// Empty unless it could be completed.
	std::vector<uint64_t> complete(Stack cut, pid_t tid = THREAD)
	{
		std::vector<uint64_t> addresses;

		if (earlier.complete(tid, cut)) {
			for (const KnownFrame &frame : cut)
				addresses.push_back(frame.address);
		}
		return addresses;
	}

	EarlierStacks earlier;
};

TEST_F(EarlierStacksTest, ALiveCallGivesItsCallers)
{
	EXPECT_EQ(complete({LEAF, SHARED, CUT}),
		  (std::vector<uint64_t>{0x10, 0x20, 0x30, 0x40, 0x60}));
}

TEST_F(EarlierStacksTest, ACompletedStackServesTheNext)
{
	complete({LEAF, SHARED, CUT});
	EXPECT_EQ(complete({LEAF, {SHARED.address, SHARED.sp}}).size(), 5u);
}

TEST_F(EarlierStacksTest, AFrameWithOtherBytesIsAnotherCall)
{
	EXPECT_TRUE(complete({LEAF, {SHARED.address, SHARED.sp, 99}, CUT}).empty());
}

TEST_F(EarlierStacksTest, CallersFromFramePointersMustAgree)
{
	EXPECT_TRUE(complete({SHARED, CUT, {RIGHT.address}}).empty());
	EXPECT_EQ(complete({SHARED, CUT, {LEFT.address}}).size(), 4u);
}

TEST_F(EarlierStacksTest, AFrameThatHasHadTwoCallersProvesNothing)
{
	earlier.remember(THREAD, {SHARED, CUT, RIGHT, ROOT});
	EXPECT_TRUE(complete({LEAF, SHARED, CUT}).empty());
}

TEST_F(EarlierStacksTest, OnlyTheSameLiveThreadCounts)
{
	EXPECT_TRUE(complete({SHARED, CUT}, THREAD + 1).empty());
	earlier.forget(THREAD);
	EXPECT_TRUE(complete({SHARED, CUT}).empty());
}

} // namespace
} // namespace nee
