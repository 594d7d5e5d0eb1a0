/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Takes a run's jumps and memory out of processes, going by the journals in those processes
 * alone. The run does this as it ends. If it is killed, its janitor does; and if that is killed
 * too, the next run that looks at the process.
 */
#ifndef PERF_NEE_BACKEND_JUMP_REMOVAL_HPP
#define PERF_NEE_BACKEND_JUMP_REMOVAL_HPP

#include <set>

#include "nee/backend/jump/owner.hpp"

namespace nee {

// What it cannot remove safely stays, and is harmless.
Status remove_jumps(const Process &process, const Owner &owner);

// Knows where a run may have jumps, and removes them as it is destroyed or the tool dies.
class Janitor {
public:
	explicit Janitor(const Owner &owner) : owner_(owner) {}
	Janitor(const Janitor &) = delete;
	Janitor &operator=(const Janitor &) = delete;
	~Janitor();

	// Call it before anything is mapped in the process. Its children need no call.
	Status watch(pid_t pid);

private:
	Status start();
	[[noreturn]] void outlive(int tool, int pids);
	void sweep() const;

	const Owner owner_;
	std::set<pid_t> pids_;
	uint64_t since_ticks_ = 0;
	pid_t child_ = 0;
	Fd to_child_;
};

} // namespace nee

#endif
