/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_HIT_COST_HPP
#define PERF_NEE_BACKEND_HIT_COST_HPP

#include "nee/backend/backend.hpp"

namespace nee {

// Arms an unused set on a function of the tool's own, and calls that. The function must do
// nothing, and nothing else may call it. The cost is zero if it cannot be measured.
HitCost measure_hit_cost(SiteSet &set, void (*function)());

} // namespace nee

#endif
