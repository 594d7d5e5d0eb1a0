/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_COMPILED_EXITS_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_COMPILED_EXITS_HPP

#include "nee/env/runtimes/hotspot/hotspot_unit.hpp"
#include "nee/image/flow/exits.hpp"

namespace nee {

// Nothing unless the unit is C1's or C2's, in a version that we know. The list is empty if its
// calls can only end in the interpreter, as when it was compiled in a loop that had not yet ended.
std::optional<Exits> compiled_exits(const Process &process, const HotspotUnit &unit);

} // namespace nee

#endif
