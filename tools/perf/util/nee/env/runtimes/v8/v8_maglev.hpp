/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_MAGLEV_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_MAGLEV_HPP

#include <map>

#include "nee/env/runtimes/v8/v8_heap.hpp"

namespace nee {

// For each call that Maglev's code makes from within an inlined one: that one's number, by the
// offset of the return address. Empty if the tables cannot be read whole.
std::map<uint64_t, int> inlined_calls_by_return(const V8Heap &heap, const V8Code &code);

} // namespace nee

#endif
