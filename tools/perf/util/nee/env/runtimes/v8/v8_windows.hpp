/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_WINDOWS_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_WINDOWS_HPP

#include "nee/env/runtimes/runtime.hpp"

namespace nee {

// Where a jump can be written in a function that V8 has compiled.
std::shared_ptr<const WindowFinder> v8_windows(const ProcessCode &code, const CodeUnit &function);

} // namespace nee

#endif
