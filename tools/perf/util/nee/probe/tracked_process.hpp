/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_TRACKED_PROCESS_HPP
#define PERF_NEE_PROBE_TRACKED_PROCESS_HPP

#include <vector>

#include "nee/probe/sites.hpp"

namespace nee {

// What the tracker knows of one process. It starts afresh at each exec.
struct TrackedProcess {
	ProcessCode code;
	std::vector<Sites> sites; // one for each probe
	uint64_t last_scan;
	bool before_exec = false; // it is the launched command, and still a copy of the tool
	bool is_32_bit = false;

	Process &process() { return code.process(); }
	const Process &process() const { return code.process(); }
	pid_t pid() const { return process().pid(); }
};

} // namespace nee

#endif
