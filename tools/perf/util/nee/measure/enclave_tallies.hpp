/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_ENCLAVE_TALLIES_HPP
#define PERF_NEE_MEASURE_ENCLAVE_TALLIES_HPP

#include "nee/measure/measurement.hpp"

namespace nee {

// Takes enclave:ecalls and enclave:exits for --by symbol and --latency, and changes them to ask
// for that. Null if there are none, or the key is another.
std::unique_ptr<Measurement> tally_enclave_calls(std::vector<EventSpec> &events,
						 const Breakdown &breakdown);

} // namespace nee

#endif
