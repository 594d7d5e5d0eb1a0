/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_CODE_HPP

#include <memory>

#include "nee/env/environment.hpp"

namespace nee {

// The methods and stubs in HotSpot's code cache, and the probed methods that its interpreter can
// run. The JVM needs no flag or agent. Each unit is a HotspotUnit.
std::unique_ptr<Environment> follow_hotspot(std::shared_ptr<const RuntimeSetup> setup);

} // namespace nee

#endif
