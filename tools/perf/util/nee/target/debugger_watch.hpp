/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_DEBUGGER_WATCH_HPP
#define PERF_NEE_TARGET_DEBUGGER_WATCH_HPP

#include "nee/target/process.hpp"

namespace nee {

// Tells when a debugger is keeping a whole process stopped, as it does while it reads symbols or
// waits at its prompt. The brief stops of strace do not count, nor those of any perf nee.
class DebuggerWatch {
public:
	// It takes two calls, some milliseconds apart, to find that out.
	bool holds(const Process &process);

private:
	uint64_t since_ = 0; // when the stop was first seen
	uint64_t switches_ = 0;
};

} // namespace nee

#endif
