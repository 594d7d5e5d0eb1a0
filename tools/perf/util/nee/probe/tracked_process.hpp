/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_TRACKED_PROCESS_HPP
#define PERF_NEE_PROBE_TRACKED_PROCESS_HPP

#include <vector>

#include "nee/probe/copied_sites.hpp"

namespace nee {

// What the tracker knows of one process. It starts afresh at each exec.
struct TrackedProcess {
	ProcessCode code;
	std::vector<Sites> sites; // one for each probe
	uint64_t last_scan;
	bool before_exec = false; // it is the launched command, and still a copy of the tool
	bool is_32_bit = false;
	bool exiting = false;
	bool replaced = false; // it has exec'd, and the notice of that is still to come
	CopiedSites copied_sites = {};
	// Text that it has just swapped for empty memory, and when that was announced.
	Range unfilled = {};
	uint64_t unfilled_since = 0;

	Process &process() { return code.process(); }
	const Process &process() const { return code.process(); }
	pid_t pid() const { return process().pid(); }
};

} // namespace nee

#endif
