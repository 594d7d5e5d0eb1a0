/* SPDX-License-Identifier: GPL-2.0 */
/* What can be said of timings whose outliers are many and whose spread is unknown. */
#ifndef PERF_NEE_HOOKCOST_STATISTICS_HPP
#define PERF_NEE_HOOKCOST_STATISTICS_HPP

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nee/base/histogram.hpp"

namespace nee {

// The nanoseconds of each call that was kept.
using Round = std::vector<uint32_t>;
using Rounds = std::vector<Round>;

// With fewer, ranks give no 95% interval.
constexpr size_t LEAST_ROUNDS = 6;

struct Percentiles {
	uint64_t p50 = 0;
	uint64_t p99 = 0;
	uint64_t samples = 0;
};

Percentiles percentiles_of(const Histogram &times);
// By nearest rank.
Percentiles percentiles_of(const Rounds &rounds);

// The mean of the middle half: unlike a median, it sees less than one step of the clock.
double middle_mean(Round round);

// An estimate and its 95% confidence interval.
struct Shift {
	double estimate = 0;
	double low = 0;
	double high = 0;

	bool within_noise() const;
};

// Hodges and Lehmann's estimate of how much longer the calls of `after` take.
// Calls that follow each other are not independent, so a round counts as one value.
Shift shift_of_pairs(const Rounds &before, const Rounds &after);
// The same where the rounds did not alternate, and need not be as many.
Shift shift_of_groups(const Rounds &before, const Rounds &after);

// A histogram in which each power of two has 16 buckets. The bucket of a value is
// STEPS * s + (value >> s), for the least s that leaves less than 2 * STEPS.
struct FineHistogram {
	static constexpr uint32_t STEPS = 16;
	static constexpr uint32_t BUCKETS = 29 * STEPS; // to UINT32_MAX

	uint64_t counts[BUCKETS] = {};

	// Each is the middle of its bucket, and so within 1/32 of the truth.
	Percentiles percentiles() const;
};

} // namespace nee

#endif
