/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_TARGET_HPP
#define PERF_NEE_PROBE_TARGET_HPP

#include <memory>
#include <string>
#include <sys/types.h>
#include <vector>

#include "nee/backend/event_opener.hpp"
#include "nee/bpf/object.hpp"
#include "nee/env/loaded_images.hpp"

namespace nee {

// What to measure: a process, the whole system, or else the command.
struct Target {
	pid_t pid = 0;
	bool system_wide = false;
	std::vector<std::string> command;
	std::vector<std::shared_ptr<const BpfObject>> bpf; // loaded; a session attaches them
	std::vector<ImageSpec> images;
	bool inherit = true; // follow child processes; threads always are
	bool wait = false;   // with a pid: names and images may come later
	std::string backend; // as for Router::open()
	bool verbose = false;
	bool runtime_flags = true; // a launched runtime is given the settings that the run needs
	bool stacks = false;	   // samples will have call graphs

	bool launched() const { return !pid && !system_wide; }
	EventOpener::Scope event_scope() const { return {system_wide, launched(), inherit}; }
};

} // namespace nee

#endif
