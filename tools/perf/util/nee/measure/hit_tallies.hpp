/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_HIT_TALLIES_HPP
#define PERF_NEE_MEASURE_HIT_TALLIES_HPP

#include "nee/measure/measurement.hpp"

namespace nee {

// Counts or times the probes, by key if there is one, from what their sites yield. They must
// be all the probes of the session; this changes them to report what it needs.
Result<std::unique_ptr<Measurement>> tally_hits(std::vector<EventSpec> &probes,
						const Breakdown &breakdown);

} // namespace nee

#endif
