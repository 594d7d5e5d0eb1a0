/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_WINDOWS_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_WINDOWS_HPP

#include "nee/env/runtimes/runtime.hpp"

namespace nee {

// Where a compiled method builds its frame, past the bytes that deoptimisation overwrites. By
// then its class is initialised and its stack has room. For one with no frame, its verified entry.
CallEntry hotspot_entry(const Process &process, const CodeUnit &method);

// Where jumps can be written for these sites. In the `interpreter`, the caller vouches that no
// branch enters the five bytes at each.
std::shared_ptr<const WindowFinder> hotspot_windows(const Process &process, const CodeUnit &method,
						    const std::vector<uint64_t> &sites,
						    bool interpreter);

} // namespace nee

#endif
