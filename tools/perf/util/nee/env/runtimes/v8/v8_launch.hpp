/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_LAUNCH_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_LAUNCH_HPP

#include "nee/env/runtimes/launch.hpp"

namespace nee {

// Runtime::prepare(), for node.
void prepare_node(Launch &launch);

} // namespace nee

#endif
