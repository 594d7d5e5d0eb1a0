// SPDX-License-Identifier: GPL-2.0
#include <gtest/gtest.h>
#include <random>

#include "nee/hookcost/statistics.hpp"

namespace nee {
namespace {

constexpr int TRIALS = 300;

// Each round drifts as a whole, and a few of its calls are interrupted.
Rounds noisy_rounds(std::mt19937 &random, uint32_t ns)
{
	Rounds rounds(10);
	for (Round &round : rounds) {
		const uint32_t level = ns + random() % 40;
		for (int call = 0; call < 20; call++)
			round.push_back(level + random() % 8 + (random() % 25 ? 0 : 100000));
	}
	return rounds;
}

TEST(Shift, TheIntervalHoldsTheTruthNineteenTimesInTwenty)
{
	for (const auto shift_of : {shift_of_pairs, shift_of_groups}) {
		std::mt19937 random(5);
		int held = 0, found = 0;
		for (int trial = 0; trial < TRIALS; trial++) {
			const Rounds before = noisy_rounds(random, 200);
			const Shift shift = shift_of(before, noisy_rounds(random, 250));
			held += shift.low <= 50 && 50 <= shift.high;
			found += !shift.within_noise();
		}
		EXPECT_GE(held, TRIALS * 92 / 100);
		EXPECT_LT(held, TRIALS);
		EXPECT_EQ(found, TRIALS);
	}
}

TEST(Shift, EqualRoundsAreWithinNoise)
{
	const Rounds rounds(LEAST_ROUNDS, Round(10, 100));
	EXPECT_TRUE(shift_of_pairs(rounds, rounds).within_noise());
	EXPECT_FALSE(shift_of_pairs(rounds, Rounds(LEAST_ROUNDS, Round(10, 101))).within_noise());
}

TEST(FineHistogram, IsWithinAThirtySecond)
{
	for (uint64_t value = 1; value <= UINT32_MAX; value += value / 7 + 1) {
		uint32_t shift = 0;
		while (value >> shift >= 2 * FineHistogram::STEPS)
			shift++;
		FineHistogram histogram;
		histogram.counts[FineHistogram::STEPS * shift + (value >> shift)] = 1;
		EXPECT_NEAR(histogram.percentiles().p50, value, value / 32.0);
	}
}

} // namespace
} // namespace nee
