/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_PRIVILEGED_EXEC_HPP
#define PERF_NEE_TARGET_PRIVILEGED_EXEC_HPP

#include <sys/types.h>

#include "nee/arch/x86_64/system_calls.hpp"

namespace nee {

// Whether the thread is about to exec a set-uid or set-gid program, or one with capabilities,
// that would not get its privilege while we trace it.
bool would_lose_privilege(pid_t tid, const arch::SystemCall &exec);

} // namespace nee

#endif
