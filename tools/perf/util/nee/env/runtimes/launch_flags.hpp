/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Gives each runtime that a launched command starts the settings that the run needs, and removes
 * the files that they make it write. Settings are added at the runtime's own exec, however deep in
 * scripts that is, so they fit the build at hand and no other program sees them.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_LAUNCH_FLAGS_HPP
#define PERF_NEE_ENV_RUNTIMES_LAUNCH_FLAGS_HPP

#include <map>

#include "nee/env/runtimes/launch.hpp"

namespace nee {

class LaunchFlags {
public:
	explicit LaunchFlags(LaunchWishes wishes) : wishes_(std::move(wishes)) {}

	// For a process that is held at its exec. True if it will exec again as soon as it is
	// released; nothing may be written to its code until then.
	Result<bool> follow_exec(const Process &process);
	// Whether that second exec has yet to be seen.
	bool is_restarting(pid_t pid) const { return restarting_.count(pid); }
	void follow_fork(pid_t pid, pid_t parent);
	// Call it once the process's names have been read for the last time. Unless its program
	// has `ended`, that runs on.
	void clean_up(const Process &process, bool ended);

	// What was set, in one line; empty if nothing was.
	std::string summary() const;

private:
	struct Restart {
		std::string program;
		LaunchChanges changes;
	};

	// A process that runs with our settings, whether added or inherited.
	struct Changed {
		LaunchChanges changes;
		std::shared_ptr<Fd> root; // /proc has none once the process has exited
	};

	std::shared_ptr<Fd> root_of(const Process &process);
	void keep_inherited(const Launch &launch);
	void finish_restart(const Launch &launch, const Restart &restart);

	LaunchWishes wishes_;
	std::map<pid_t, Restart> restarting_;
	std::map<pid_t, Changed> changed_;
	std::shared_ptr<Fd> last_root_;
	std::map<std::string, LaunchChanges> by_program_;
};

} // namespace nee

#endif
