/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_COUNTS_HPP
#define PERF_NEE_MEASURE_COUNTS_HPP

#include "nee/measure/measurement.hpp"

namespace nee {

// A plain count of each event. They must be the first of the session's.
std::unique_ptr<Measurement> measure_counts(std::vector<EventSpec> events);

} // namespace nee

#endif
