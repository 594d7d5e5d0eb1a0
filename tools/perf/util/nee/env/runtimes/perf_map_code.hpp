/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_PERF_MAP_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_PERF_MAP_CODE_HPP

#include <memory>

#include "nee/env/environment.hpp"

namespace nee {

// The functions that a runtime lists in /tmp/perf-PID.map. A line ends the life
// of every earlier one that it overlaps. A runtime that gives each line a
// write() of its own is held there.
std::unique_ptr<Environment> follow_perf_map(const Process &process, bool newborn,
					     std::shared_ptr<const RuntimeSetup> setup);

} // namespace nee

#endif
