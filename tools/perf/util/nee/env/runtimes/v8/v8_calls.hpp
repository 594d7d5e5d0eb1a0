/* SPDX-License-Identifier: GPL-2.0 */
/* What a probe can know of a call to a function of JavaScript, which is live and compiled. */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_CALLS_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_CALLS_HPP

#include "nee/env/runtimes/runtime.hpp"

namespace nee {

// Whether the code only takes over calls in the middle of a loop, and so has no entry.
bool is_for_loop(const ProcessCode &code, const CodeUnit &function);
// Whether it is a generator or an async function, which is entered again at each resumption.
bool is_resumable(const ProcessCode &code, const CodeUnit &function);
// At its entry: not zero for a call, and zero for a resumption. Empty if that cannot be told.
Expression is_new_call(const ProcessCode &code, const CodeUnit &function);

// As for a Runtime. They are empty if V8's layout is not recognised.
Operands v8_parameters(const ProcessCode &code, const CodeUnit &function, uint64_t site);
Operands v8_result(const ProcessCode &code, const CodeUnit &function);

} // namespace nee

#endif
