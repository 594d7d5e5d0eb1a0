/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_JITDUMP_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_JITDUMP_CODE_HPP

#include <memory>

#include "nee/env/environment.hpp"

namespace nee {

// The functions in the jit-PID.dump that a runtime has mapped, as it must for
// perf to find the file. A `newborn` program has made no code yet.
std::unique_ptr<Environment> follow_jitdump(bool newborn, const RuntimeSetup &setup);

} // namespace nee

#endif
