/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_JAVA_VALUES_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_JAVA_VALUES_HPP

#include "nee/env/runtimes/hotspot/hotspot_unit.hpp"
#include "nee/env/runtimes/runtime.hpp"

namespace nee {

// The declared parameters, as they are at `entry`. The receiver is not among them.
Operands java_parameters(const Process &process, const HotspotUnit &unit, const CallEntry &entry);
// Nothing for a method that is void.
Operands java_result(const Process &process, const HotspotUnit &unit);

} // namespace nee

#endif
