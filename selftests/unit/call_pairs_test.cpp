// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/call_pairs.hpp"

#include <gtest/gtest.h>
#include <random>

namespace nee {
namespace {

constexpr SiteRole ENTRY{true}, EXIT{false, true}, BOTH{true, true}, TAIL{false, true, true},
	LOOP{false, false, false, true},
	SHIFTED_EXIT{false, true, false, false, StackLevel::Shallower},
	FRAMED_EXIT{false, true, false, false, StackLevel::Deeper};
constexpr uint64_t FUNCTION = 0x1000;

class Pairing : public testing::Test {
protected:
	std::optional<uint64_t> hit(SiteRole role, uint64_t time, uint64_t stack, pid_t tid = 1)
	{
		return pairs.add({1, tid, time, FUNCTION, stack, role});
	}

	// Abandoned, unfinished and unmatched.
	void expect_at_end(const std::vector<uint64_t> &expected)
	{
		pairs.give_up();
		const CallTally tally = pairs.take_tallies()[0];
		EXPECT_EQ(std::vector({tally.abandoned, tally.unfinished, tally.unmatched}),
			  expected);
	}

	CallPairs pairs;
};

TEST_F(Pairing, OneInstructionIsBothEnds)
{
	EXPECT_EQ(hit(BOTH, 5, 900), 0U);
	expect_at_end({0, 0, 0});
}

TEST_F(Pairing, ATailCallEndsItsCaller)
{
	hit(ENTRY, 1, 900);
	EXPECT_EQ(hit(TAIL, 3, 900), 2U);
	EXPECT_EQ(pairs.take_tallies()[0].tail_calls, 1U);
}

TEST_F(Pairing, AJumpToTheEntryIsNoNewCall)
{
	hit(ENTRY, 1, 900);
	hit(LOOP, 2, 900);
	hit(ENTRY, 3, 900);
	EXPECT_EQ(hit(EXIT, 10, 900), 9U);
	expect_at_end({0, 0, 0});
}

TEST_F(Pairing, ACallGoesOnInAnotherVersionOfItsFunction)
{
	constexpr uint64_t OTHER = 0x2000;
	pairs.add({1, 1, 1, FUNCTION, 900, ENTRY, true, 7});
	hit(LOOP, 2, 900);
	pairs.add({1, 1, 3, OTHER, 900, ENTRY});
	EXPECT_EQ(pairs.add({1, 1, 10, OTHER, 900, EXIT}), 9U);
	EXPECT_EQ(pairs.take_tallies().at(7).durations.max(), 9U);
}

TEST_F(Pairing, TheRestOfALoopIsNotTimed)
{
	hit(LOOP, 2, 900);
	hit(ENTRY, 3, 900);
	EXPECT_FALSE(hit(EXIT, 10, 900));
	expect_at_end({0, 0, 1});
}

TEST_F(Pairing, ACallCanEndInAnotherThread)
{
	hit(ENTRY, 1, 900, 1);
	pairs.end_thread(1);
	EXPECT_EQ(hit(EXIT, 8, 900, 2), 7U);
	expect_at_end({0, 0, 0});
}

TEST_F(Pairing, AChildDoesNotEndItsParentsCall)
{
	hit(ENTRY, 1, 900);
	EXPECT_FALSE(pairs.add({2, 2, 2, FUNCTION, 900, EXIT}));
	expect_at_end({0, 1, 1});
}

TEST_F(Pairing, AnExitThatPopsArgumentsEndsTheCallBelowIt)
{
	hit(ENTRY, 1, 900);
	hit(ENTRY, 2, 800);
	hit(ENTRY, 3, 700);
	EXPECT_EQ(hit(SHIFTED_EXIT, 4, 824), 2U);
	EXPECT_EQ(hit(SHIFTED_EXIT, 9, 900), 8U);
	expect_at_end({1, 0, 0});
}

TEST_F(Pairing, AnExitThatKeepsItsFrameEndsTheCallAboveIt)
{
	hit(ENTRY, 1, 900);
	hit(ENTRY, 2, 800);
	hit(ENTRY, 3, 700);
	EXPECT_EQ(hit(FRAMED_EXIT, 4, 740), 2U);
	EXPECT_EQ(hit(FRAMED_EXIT, 9, 900), 8U);
	EXPECT_FALSE(hit(FRAMED_EXIT, 10, 940));
	expect_at_end({1, 0, 1});
}

TEST_F(Pairing, NothingIsPairedAcrossAGap)
{
	hit(ENTRY, 1, 900);
	pairs.give_up();
	EXPECT_FALSE(hit(EXIT, 8, 900));
	expect_at_end({0, 1, 1});
}

TEST_F(Pairing, PastTheLimitTheOldestCallsAreGivenUp)
{
	pairs = CallPairs(8);
	for (uint64_t depth = 0; depth < 100; depth++)
		hit(ENTRY, depth, 9000 - 16 * depth);
	uint64_t timed = 0;
	for (uint64_t depth = 100; depth--;) {
		const auto duration = hit(EXIT, 200, 9000 - 16 * depth);
		EXPECT_EQ(duration.value_or(200 - depth), 200 - depth);
		timed += bool(duration);
	}
	EXPECT_TRUE(timed >= 4 && timed <= 8) << timed;
	expect_at_end({0, 100 - timed, 100 - timed});
}

TEST_F(Pairing, FollowsThreadsThatRecurseAndUnwindAtRandom)
{
	struct Frame {
		uint64_t time, stack;
	};
	std::mt19937 random(4);
	std::vector<Frame> threads[4];
	uint64_t unwound = 0;
	for (uint64_t time = 0; time < 20000; time++) {
		const pid_t tid = random() % std::size(threads);
		std::vector<Frame> &frames = threads[tid];
		const unsigned choice = random() % 20;
		if (frames.empty() || choice < 11) {
			const uint64_t top = frames.empty() ? (tid + 1) << 24 : frames.back().stack;
			frames.push_back({time, top - 16 * (1 + random() % 4)});
			hit(ENTRY, time, frames.back().stack, tid);
		} else if (choice < 19) {
			ASSERT_EQ(hit(EXIT, time, frames.back().stack, tid),
				  time - frames.back().time);
			frames.pop_back();
		} else {
			const size_t kept = random() % frames.size();
			unwound += frames.size() - kept;
			frames.resize(kept);
		}
	}
	for (pid_t tid = 0; tid < 4; tid++) {
		unwound += threads[tid].size();
		pairs.end_thread(tid);
	}
	expect_at_end({unwound, 0, 0});
}

} // namespace
} // namespace nee
