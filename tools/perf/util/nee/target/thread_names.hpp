/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_THREAD_NAMES_HPP
#define PERF_NEE_TARGET_THREAD_NAMES_HPP

#include <deque>
#include <string>
#include <string_view>
#include <sys/types.h>
#include <unordered_map>

namespace nee {

// Each thread's comm, as of the latest record.
class ThreadNames {
public:
	// Reads those of a running process, or with zero of all.
	void read(pid_t pid);
	void rename(pid_t tid, std::string_view name) { threads_[tid] = {std::string(name)}; }
	void forked(pid_t parent, pid_t child) { rename(child, of(parent)); }
	// Where no records come. A new thread that has gone already is named after its process.
	void refresh(pid_t tid, pid_t pid);
	void exited(pid_t tid);
	// Lasts until the next change.
	std::string_view of(pid_t tid);

private:
	struct Thread {
		std::string name;
		bool exited = false;
	};

	std::unordered_map<pid_t, Thread> threads_;
	std::deque<pid_t> exited_;
};

} // namespace nee

#endif
