/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_RUNTIME_FLAGS_HPP
#define PERF_NEE_ENV_RUNTIMES_RUNTIME_FLAGS_HPP

#include <string>
#include <vector>

#include "nee/env/runtimes/runtime.hpp"

namespace nee {

// The flags that the runtime lacks for an exact and safe count of one of its
// functions, a line for each. `late` if the function could run before it was armed.
std::vector<std::string> how_to_probe(const Process &process, const CodeUnit &function, bool late);

} // namespace nee

#endif
