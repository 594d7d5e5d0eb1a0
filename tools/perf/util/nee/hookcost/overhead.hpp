/* SPDX-License-Identifier: GPL-2.0 */
/* What a hook adds to a call, and whether that is within a limit. */
#ifndef PERF_NEE_HOOKCOST_OVERHEAD_HPP
#define PERF_NEE_HOOKCOST_OVERHEAD_HPP

#include "nee/hookcost/statistics.hpp"

namespace nee {

struct Timings {
	Rounds detached;
	Rounds attached;
	bool alternated = true; // so that rounds of the same index are a pair
};

struct Overhead {
	Percentiles baseline;
	Percentiles attached;
	Shift mean;    // the time added to a call, with every call counted
	Shift typical; // the same without each round's fastest and slowest quarters
	size_t rounds = 0;

	static Overhead of(const Timings &timings);

	// Whether the intervals put the mean on one side of the limit.
	bool settles(double limit_ns) const;
	bool exceeds(double limit_ns) const;
};

} // namespace nee

#endif
