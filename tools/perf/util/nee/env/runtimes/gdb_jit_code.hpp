/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_GDB_JIT_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_GDB_JIT_CODE_HPP

#include <memory>

#include "nee/env/environment.hpp"

namespace nee {

// The functions that a runtime registers through GDB's JIT interface: a list of
// ELF objects at __jit_debug_descriptor, and a call to __jit_debug_register_code()
// after each change, where it is held.
std::unique_ptr<Environment> follow_gdb_jit(std::shared_ptr<const RuntimeSetup> setup);

} // namespace nee

#endif
