/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_FLAGS_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_FLAGS_HPP

#include "nee/env/runtimes/launch.hpp"

namespace nee {

// Keeps the probed methods from being inlined, and for a recording has all inlining recorded.
void prepare_hotspot(Launch &launch);

// The CompileCommand patterns, such as *.Shop::work, that cover the methods which a probe's
// name can mean. None if it is no Java name, or if only *::* would cover it.
std::vector<std::string> compile_patterns(std::string_view probed);

// Whether a CompileCommand of that kind, such as "dontinline", covers a method such as
// "org.demo.Hot.hot". One that gives a signature may not, so it is passed over.
bool has_compile_command(const LaunchSettings &settings, std::string_view kind,
			 const std::string &method);

} // namespace nee

#endif
