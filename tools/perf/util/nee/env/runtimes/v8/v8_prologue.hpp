/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_PROLOGUE_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_PROLOGUE_HPP

#include "nee/env/runtimes/runtime.hpp"

namespace nee {

// How Sparkplug's code starts: it hands its bytecode to a builtin, which either
// builds the frame and returns, or passes the call on to optimised code.
struct BaselinePrologue {
	uint64_t bytecode; // a tagged pointer
	uint64_t end;
};

// Nothing if the function starts in another way.
std::optional<BaselinePrologue> baseline_prologue(const Process &process, const Range &function);

// Where optimised code starts to build its frame. Before that, it passes the call on
// if it has been deoptimised, or if there is a better tier. Code that is entered
// only in a loop may have no such place, and then this is its start.
uint64_t optimised_entry(const Process &process, const Range &function);

// Sparkplug's code returns by a jump to a builtin that takes its frame down. Gives
// those jumps, or none if the function has another shape.
std::vector<Exit> baseline_exits(const Process &process, const Range &function);

// Whether the memory starts as a WebAssembly function does, and not as the jump
// tables, which no map lists, or as unused space.
bool starts_like_wasm(const Process &process, const Range &function);

} // namespace nee

#endif
