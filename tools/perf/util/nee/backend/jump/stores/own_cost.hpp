/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_STORES_OWN_COST_HPP
#define PERF_NEE_BACKEND_JUMP_STORES_OWN_COST_HPP

#include "nee/backend/jump/stores/hit_store.hpp"

namespace nee {

// Finds what stubs add to a call, by timing an empty function with them in the tool itself. The
// costs are zero if the tool may not make code.
Timing measure_timing(TscClock &clock);

} // namespace nee

#endif
