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

class ProcessCode;

struct Notice {
	enum class Type {
		Lost, // notices were missed; with a pid, all of that process's from now on
		Exec,
		Map,
		Fork,
		Exit,
		Hook,
		Exiting, // it is about to, and no Exit will come
		Unseen	 // it is doing something that the watch cannot follow
	};

	Type type{};
	uint64_t id;
	pid_t pid;
	pid_t parent;  // Fork; and in any other, if the process has not been announced
	Range range{}; // Map. Exit: where a breakpoint that killed it would be, if that is known
	HookHit hit;   // Hook
	const char *why = nullptr; // Unseen
};

struct WatchOptions {
	pid_t tid;	  // any thread of the process
	bool inherit;	  // its descendants are watched too
	unsigned hold_ms; // how long a thread waits for a tool that does not answer
	// Also give Map for a library's data, if the sites of this kernel need it: a uprobe's
	// semaphore may have to be raised there.
	bool data_mappings = false;
	bool execs_only = false; // Map and Hook are not needed
	bool running = false;	 // or else the process is a child of the tool that is about to exec
	// Null for a process that is not followed.
	std::function<const ProcessCode *(pid_t)> code_of = {};
};

// How many of a process's forks and execs a watch announces.
enum class Coverage {
	None,
	Most, // all but those that go round the C library; and no Exit comes
	All
};

class Watch : public Hooks {
public:
	// Readable when there is a notice.
	virtual int fd() const = 0;
	// Does not wait.
	virtual std::optional<Notice> next() = 0;
	virtual void release(const Notice &notice) = 0;
	// Watches another running process, given any of its threads, as it does the first.
	// EEXIST says that it is a new child, which will be announced.
	virtual Status add(pid_t) { return fail("a running process cannot be watched"); }

	// Whether it has given up, which its last notice said with Lost.
	virtual bool ended() const { return false; }
	// Whether Map notices still come for the process. Stopping at each mmap is slow under
	// ptrace, so that goes on for long only while await_code() says that a name is unresolved.
	virtual bool holds_maps(pid_t) const { return true; }
	virtual void await_code(bool) {}
	virtual Coverage coverage(pid_t) const { return Coverage::All; }

	// For a watch that lives in the process's own code. follow() comes at each scan, before
	// any site is armed, and forget() when the process has ended or become another program.
	virtual void follow(const ProcessCode &) {}
	virtual void fork(pid_t /* parent */, const Process & /* child */) {}
	virtual void forget(pid_t) {}
	// A process that is held at its exec will make another as soon as it is released.
	virtual void expect_exec(pid_t) {}
};

// For when no back end in use can hold threads. It fails if the process is running.
Result<std::unique_ptr<Watch>> watch_by_ptrace(const WatchOptions &options);

} // namespace nee

#endif
