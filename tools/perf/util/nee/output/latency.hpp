/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_LATENCY_HPP
#define PERF_NEE_OUTPUT_LATENCY_HPP

#include <string>

#include "nee/base/histogram.hpp"
#include "nee/output/counts.hpp"

namespace nee {

// How long some calls took, in nanoseconds.
struct Latency {
	uint64_t p50 = 0;
	uint64_t p90 = 0;
	uint64_t p99 = 0;
	uint64_t max = 0;
	uint64_t mean = 0;
	Log2Counts buckets;

	static Latency of(const Histogram &histogram);
};

// Gives the row its percentiles and histogram, in every format. With no calls they are null.
void add_latency(CountRow &row, const Latency &latency);

// To three digits, with a unit: "812 ns", "1.25 ms".
std::string duration_text(uint64_t ns);

} // namespace nee

#endif
