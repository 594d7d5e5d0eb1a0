/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds forks and execs by reading /proc, for when nothing reports them as they happen. A
 * child can come and go between two polls. That still shows in its parent, whose count of its
 * children's page faults grows when it collects one.
 */
#ifndef PERF_NEE_TARGET_PROCESS_POLLER_HPP
#define PERF_NEE_TARGET_PROCESS_POLLER_HPP

#include <map>
#include <set>
#include <vector>

#include "nee/target/process.hpp"

namespace nee {

class ProcessPoller {
public:
	struct Child {
		pid_t pid;
		pid_t parent;
	};

	// Keeps the processes that exist now out of new_children().
	void skip_existing();
	// Keeps the children that have been collected so far out of missed_child().
	void skip_collected();
	// From now on, or anew after an exec.
	void follow(const Process &process);
	// A child that is still taken to run its parent's program.
	void follow_fork(pid_t pid, pid_t parent);
	void forget(pid_t pid) { followed_.erase(pid); }

	// The descendants of followed processes that are new since the last call and are not
	// followed themselves, each parent before its children. Never the tool.
	std::vector<Child> new_children();
	bool has_execd(const Process &process) const;
	// Whether, since the last call, the process may have had a child that new_children()
	// never saw. Call that first.
	bool missed_child(pid_t pid);

private:
	struct Followed {
		uint64_t start_stack = 0;
		bool forked = false;
		uint64_t child_faults = 0;
		std::set<pid_t> children = {}; // that have been seen, and not collected
	};

	std::map<pid_t, Followed> followed_;
	std::vector<pid_t> known_; // the last listing of /proc
	uint64_t last_pid_ = 0;	   // that the kernel had given out by then
	bool pids_missed_ = false; // it gave out some that the listing lacked
};

} // namespace nee

#endif
