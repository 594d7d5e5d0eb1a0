/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_CODE_HPP

#include <memory>

#include "nee/env/runtimes/hotspot/hotspot_layout.hpp"

namespace nee {

struct HotspotSource : CodeSource {
	static constexpr std::string_view KIND = "hotspot";

	HotspotLayout layout;
};

// The methods and stubs in HotSpot's code cache. The JVM needs no flag or agent.
std::unique_ptr<Environment> follow_hotspot(std::shared_ptr<const RuntimeSetup> setup);

} // namespace nee

#endif
