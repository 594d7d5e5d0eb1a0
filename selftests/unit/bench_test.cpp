// SPDX-License-Identifier: GPL-2.0
#include <gtest/gtest.h>
#include <random>

#include "nee/hookcost/overhead.hpp"

namespace nee {
namespace {

constexpr int TRIALS = 300;

// Each round drifts as a whole, and one call in `rare` takes `rare_ns` longer.
Rounds noisy_rounds(std::mt19937 &random, uint32_t ns, uint32_t rare = 25,
		    uint32_t rare_ns = 100000)
{
	Rounds rounds(10);
	for (Round &round : rounds) {
		const uint32_t level = ns + random() % 40;
		for (int call = 0; call < 100; call++)
			round.push_back(level + random() % 8 + (random() % rare ? 0 : rare_ns));
	}
	return rounds;
}

TEST(Shift, TheIntervalHoldsTheTruthNineteenTimesInTwenty)
{
	for (const auto shift_of : {mean_shift, typical_shift}) {
		for (const bool paired : {true, false}) {
			std::mt19937 random(5);
			int held = 0;
			for (int trial = 0; trial < TRIALS; trial++) {
				const Rounds before = noisy_rounds(random, 200);
				const Shift shift =
					shift_of(before, noisy_rounds(random, 250), paired);
				held += shift.low <= 50 && 50 <= shift.high;
			}
			EXPECT_GE(held, TRIALS * 92 / 100);
			EXPECT_LT(held, TRIALS);
		}
	}
}

TEST(Shift, TheMeansIntervalIsStudents)
{
	// The standard error is 0.7638, and tables give 2.571 for five degrees of freedom.
	const Shift shift =
		mean_shift(Rounds(6, Round{10}), {{11}, {12}, {13}, {14}, {15}, {16}}, true);
	EXPECT_DOUBLE_EQ(shift.estimate, 3.5);
	EXPECT_NEAR(shift.high - shift.estimate, 2.571 * 0.7638, 0.005);
}

TEST(Shift, EqualRoundsAreWithinNoise)
{
	const Rounds rounds(LEAST_ROUNDS, Round(10, 100)), later(LEAST_ROUNDS, Round(10, 101));
	for (const auto shift_of : {mean_shift, typical_shift}) {
		EXPECT_TRUE(shift_of(rounds, rounds, true).within_noise());
		EXPECT_FALSE(shift_of(rounds, later, true).within_noise());
	}
}

TEST(Overhead, NeitherRareCallsNorNoiseHideAHook)
{
	std::mt19937 random(5);
	int false_alarms = 0;
	for (int trial = 0; trial < TRIALS / 3; trial++) {
		const Rounds quiet = noisy_rounds(random, 200, 1, 0),
			     noisy = noisy_rounds(random, 200);
		const Overhead rare = Overhead::of({quiet, noisy_rounds(random, 200, 20, 200000)});
		EXPECT_TRUE(rare.exceeds(1000));
		EXPECT_FALSE(rare.exceeds(20000));

		// Here the mean's interval is thousands of nanoseconds wide.
		const Overhead steady = Overhead::of({noisy, noisy_rounds(random, 300)});
		EXPECT_TRUE(steady.exceeds(50) || steady.mean.high <= 50);
		false_alarms += Overhead::of({noisy, noisy_rounds(random, 200)}).exceeds(50);
	}
	EXPECT_LE(false_alarms, TRIALS / 3 / 20);
}

} // namespace
} // namespace nee
