/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_CODE_HPP

#include <memory>

#include "nee/env/environment.hpp"

namespace nee {

// The methods and stubs in HotSpot's code cache. The JVM is held at its
// compiled__method__load probe, and needs no flag or agent.
std::unique_ptr<Environment> follow_hotspot(std::shared_ptr<const RuntimeSetup> setup);

} // namespace nee

#endif
