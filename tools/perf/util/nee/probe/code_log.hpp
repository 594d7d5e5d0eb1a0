/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_CODE_LOG_HPP
#define PERF_NEE_PROBE_CODE_LOG_HPP

#include <cstdint>
#include <sys/types.h>
#include <vector>

#include "nee/env/environment.hpp"

namespace nee {

// A change in the code of one process. It happened after `earliest` and by
// `time`, both CLOCK_MONOTONIC in nanoseconds. `earliest` is zero for what a
// process held when we attached, and the time of the previous scan otherwise.
struct CodeRecord {
	enum class Type {
		Load,
		Unload,
		Unmap, // in place of an Unload of each generated function within `unit`
		Fork,  // the process starts with what `parent` held; no Loads repeat it
		Exec,  // the process holds nothing any more; no Unloads say so
		Exit,  // or the run ended
	};

	Type type{};
	pid_t pid;
	uint64_t earliest;
	uint64_t time;
	CodeRef unit;	  // Load, Unload and Unmap
	pid_t parent = 0; // Fork
};

// In the order in which the changes were found.
using CodeLog = std::vector<CodeRecord>;

// Replaces what happened before `time` with a Load of each unit that a process held then.
void forget_before(CodeLog &log, uint64_t time);

} // namespace nee

#endif
