/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_RUBY_HOOKS_HPP
#define PERF_NEE_ENV_RUNTIMES_RUBY_HOOKS_HPP

#include "nee/env/runtimes/launch.hpp"

namespace nee {

// Makes a launched Ruby list a stub for each probed method, which all its calls pass.
void hook_ruby_methods(Launch &launch);
// Whether that was done to this process.
bool has_ruby_hooks(const Process &process);

} // namespace nee

#endif
