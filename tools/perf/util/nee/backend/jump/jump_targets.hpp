/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_JUMP_TARGETS_HPP
#define PERF_NEE_BACKEND_JUMP_JUMP_TARGETS_HPP

#include "nee/backend/jump/c_library.hpp"
#include "nee/backend/jump/process_hazards.hpp"
#include "nee/backend/jump/removal.hpp"
#include "nee/backend/jump/stores/hit_store.hpp"
#include "nee/target/debugger_watch.hpp"

namespace nee {

// What all the jumps in one process have in common.
struct JumpTarget {
	PatchedProcess patched;
	ProcessHazards hazards = {};
	DebuggerWatch debugger = {};
	bool held_by_debugger = false; // at the last scan
	std::optional<Scratch> scratch = {};
	std::optional<CLibrary> library = {}; // once it has been looked for
	// Whether seccomp allowed these when that was done.
	bool may_ask_ids = false;
	bool may_read = false;
};

// Those of one run, for all its probes. Their jumps are removed with it.
class JumpTargets {
public:
	JumpTargets() : janitor_(owner_) {}

	const Owner &owner() const { return owner_; }
	// As in WindowLimits. Call it before any process is known.
	void let_jumps_span() { may_span_ = true; }
	JumpTarget &of(const Process &process);
	// By any thread that has been its live_thread(); or null.
	const JumpTarget *find(pid_t tid) const;

	void scan(const Process &process);
	// Any number of probes may report the same fork.
	void fork(pid_t parent, const Process &child);
	void exit(pid_t pid);

	// Fails, saying why, if the process cannot have such a stub. Call it before mapping
	// anything.
	Status provide(Pause &pause, const StubNeeds &needs);
	// Valid until the next call.
	const Timing &timing();

private:
	void look_for_library(Pause &pause, JumpTarget &target);

	const Owner owner_ = Owner::this_process();
	Janitor janitor_;
	bool may_span_ = false;
	std::map<pid_t, JumpTarget> targets_;
	std::map<pid_t, pid_t> process_of_; // by thread
	std::set<pid_t> watched_;
	LibraryFiles libraries_;
	TscClock clock_;
	std::optional<Timing> timing_;
};

} // namespace nee

#endif
