/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_HIT_COST_HPP
#define PERF_NEE_MEASURE_HIT_COST_HPP

#include <cstdint>

#include "nee/base/result.hpp"

namespace nee {

// The nanoseconds that a recorded hit takes on this machine, found by probing a function
// of the tool's own. A call's time holds the end of one hit and the start of another.
Result<uint64_t> measure_hit_cost();

} // namespace nee

#endif
