/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A watch holds a thread wherever its process's code changes, so that the code can be armed
 * before it runs. Each hold is a notice, which the tracker handles and then releases.
 */
#ifndef PERF_NEE_BACKEND_WATCH_HPP
#define PERF_NEE_BACKEND_WATCH_HPP

#include <memory>
#include <optional>

#include "nee/base/range.hpp"
#include "nee/base/result.hpp"
#include "nee/env/hooks.hpp"

namespace nee {

struct Notice {
	enum class Type {
		Lost, // notices were missed; with a pid, all of that process's from now on
		Exec,
		Map,
		Fork,
		Exit,
		Hook
	};

	Type type{};
	uint64_t id;
	pid_t pid;
	pid_t parent;  // Fork
	Range range{}; // Map. Exit: where a breakpoint that killed it would be, if that is known
	HookHit hit;   // Hook
};

struct WatchOptions {
	pid_t tid;	  // any thread of the process
	bool inherit;	  // its descendants are watched too
	unsigned hold_ms; // how long a thread waits for a tool that does not answer
	// Also give Map for a library's data, if the sites of this kernel need it: a uprobe's
	// semaphore may have to be raised there.
	bool data_mappings = false;
	bool execs_only = false; // Map and Hook are not needed
};

class Watch : public Hooks {
public:
	// Readable when there is a notice.
	virtual int fd() const = 0;
	// Does not wait.
	virtual std::optional<Notice> next() = 0;
	virtual void release(const Notice &notice) = 0;
	// Watches another running process, given any of its threads, as it does the first.
	virtual Status add(pid_t) { return fail("a running process cannot be watched"); }

	// Whether it has given up, which its last notice said with Lost.
	virtual bool ended() const { return false; }
	// Whether Map notices still come for the process. Stopping at each mmap is slow under
	// ptrace, so that goes on for long only while await_code() says that a name is unresolved.
	virtual bool holds_maps(pid_t) const { return true; }
	virtual void await_code(bool) {}
};

// For a kernel that cannot hold threads. The process is a child of the tool, about to exec.
Result<std::unique_ptr<Watch>> watch_by_ptrace(const WatchOptions &options);

} // namespace nee

#endif
