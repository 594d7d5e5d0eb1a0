/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tracker cannot follow every process at every moment. It reports each such blind spot
 * here, and the probes whose figures it can have changed are marked inexact, with the process
 * and the reason. A process whose program is unknown can have run any probe's code; one whose
 * program is known counts only against the probes that match something in it.
 */
#ifndef PERF_NEE_PROBE_BLIND_SPOTS_HPP
#define PERF_NEE_PROBE_BLIND_SPOTS_HPP

#include <set>
#include <string>

#include "nee/probe/probe_list.hpp"
#include "nee/probe/tracked_process.hpp"

namespace nee {

class BlindSpots {
public:
	explicit BlindSpots(const ProbeList &probes) : probes_(probes) {}

	// The process cannot be followed, or no longer. `cause` is from Process::open() or the
	// like.
	void unfollowed(pid_t pid, const Error &cause) const;
	// A child of `parent` may have come and gone unseen.
	void missed_child(pid_t parent) const;
	// A child ran before it was given those of its parent's sites that are not inherited.
	void late_child(pid_t child, pid_t parent) const;
	// A child ran with no hook on exec before it was found, and may do so until the next look.
	void unhooked_child(pid_t child) const;
	// Threads went on without waiting for the tracker.
	void lost_notices(pid_t root) const;
	// Call it at each scan of a 32-bit process, whose code cannot be probed.
	void scan_32_bit(const Process &process);
	// The text in `copy` was swapped for a copy, which may have run before it was armed.
	void late_copy(const TrackedProcess &tracked, const Range &copy) const;
	// Its runtime has run functions without passing their generated code.
	void unseen_calls(const TrackedProcess &tracked, const std::string &cause) const;
	// The run is ending with its first process, and this one is still there.
	void outlives(const TrackedProcess &tracked) const;
	// The process is exiting, perhaps because it ran a copy of a breakpoint. `trap` is where
	// the breakpoint would be, or is empty if that is unknown.
	void check_death(const TrackedProcess &tracked, const Range &trap) const;

private:
	void mark_all(const std::string &cause) const;

	const ProbeList &probes_;
	std::set<std::pair<uint64_t, uint64_t>> files_of_32_bit_; // device and inode
};

} // namespace nee

#endif
