/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_STORES_OUTER_IDS_HPP
#define PERF_NEE_BACKEND_JUMP_STORES_OUTER_IDS_HPP

#include <map>

#include "nee/target/process.hpp"

namespace nee {

// A stub knows its thread by the ids of that thread's own pid namespace. This gives the tool's.
class OuterIds {
public:
	using Ids = std::pair<pid_t, pid_t>; // a process and a thread

	// For a process and each of its forked children.
	void add(const Process &process);
	// A thread that ended before it could be looked up in another namespace is -1.
	// In an enclave a stub knows only its TCS, and those are numbered from -1 down.
	Ids of(const Ids &inner);
	bool any_running() const;

private:
	Ids look_up(const Ids &inner);
	void read_threads(pid_t inner_pid, pid_t pid);

	pid_t first_ = 0;
	pid_t enclave_threads_ = 0;
	bool is_nested_ = false;	   // the first is in another namespace
	std::map<pid_t, pid_t> processes_; // by inner pid
	std::map<Ids, Ids> known_;
};

} // namespace nee

#endif
