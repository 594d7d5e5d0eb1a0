/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_COUNTS_HPP
#define PERF_NEE_MEASURE_COUNTS_HPP

#include "nee/measure/measurement.hpp"

namespace nee {

enum class CountProbes {
	No, // another measurement has them
	Yes
};

// A plain count of each of the session's events.
std::unique_ptr<Measurement> measure_counts(CountProbes probes);

} // namespace nee

#endif
