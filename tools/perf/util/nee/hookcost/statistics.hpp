/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Statistics of timed calls. Calls that follow each other are not independent, since the
 * machine's state drifts, so intervals treat a whole round of calls as one value.
 */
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
	double mean = 0;
};

Percentiles percentiles_of(const Histogram &times);
// By nearest rank.
Percentiles percentiles_of(const Rounds &rounds);

// An estimate and its 95% confidence interval.
struct Shift {
	double estimate = 0;
	double low = 0;
	double high = 0;

	bool within_noise() const;
};

// How much longer the calls of `after` take than those of `before`. If they are `paired`, each
// round of one was timed next to the same round of the other.
//
// The first is the difference of the means. The second compares the middle half of each round,
// so it ignores interrupts, but also any cost that falls on few calls.
Shift mean_shift(const Rounds &before, const Rounds &after, bool paired);
Shift typical_shift(const Rounds &before, const Rounds &after, bool paired);

} // namespace nee

#endif
