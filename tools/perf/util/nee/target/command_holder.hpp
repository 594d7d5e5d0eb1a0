/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Without LWFP, a launched command is held by ptrace wherever its code changes, until the
 * tool has armed that code. A TracerProcess called perf-nee-hold does the tracing: it sends
 * a HolderNotice for each thread that it holds, and the tool answers with release().
 */
#ifndef PERF_NEE_TARGET_COMMAND_HOLDER_HPP
#define PERF_NEE_TARGET_COMMAND_HOLDER_HPP

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string_view>

#include "nee/base/range.hpp"
#include "nee/target/tracer.hpp"

namespace nee {

struct HolderNotice {
	enum class Type {
		Lost, // the holder has given up or died, and this is its last notice
		Exec,
		Map,
		Fork, // or vfork
		Exit,
		Hook,
		MapsUnheld // from now on the process gives no Map or Hook; next() keeps these
	};

	Type type{Type::Lost};
	pid_t pid = 0;
	pid_t held = 0;	  // the thread, or zero if none waits
	pid_t parent = 0; // Fork
	// Map: the new code. Exit: where the breakpoint would be that raised its last SIGTRAP.
	Range range{};
	uint64_t hook = 0;	    // Hook: its key...
	uint64_t arguments[3] = {}; // ...and those of the system call
};

// A system call before which a thread is held.
struct CallHook {
	enum class Call {
		Open, // of a path that starts with HolderSetup::open_prefix
		Write // to `fd`, or to any descriptor if that is negative
	};

	Call call{Call::Open};
	int fd = -1;
};

struct HolderSetup {
	pid_t root; // a child of the tool that is about to exec
	bool inherit;
	unsigned hold_ms;   // how long the tool may leave notices unanswered
	bool data_mappings; // those of a library give Map too
	std::string_view open_prefix;
	bool execs_only = false; // no thread stops at system calls
};

class CommandHolder final : public ThreadKeeper {
public:
	static Result<std::unique_ptr<CommandHolder>> start(const HolderSetup &setup);
	~CommandHolder() override;

	const TracerSocket *tracer() const override { return &stopper_; }

	// Readable when next() has something.
	int fd() const { return tracer_->socket().fd(); }
	// Does not wait.
	std::optional<HolderNotice> next();
	void release(pid_t tid) const;
	bool ended() const { return ended_; }

	// To be held at mmap, a thread must stop at every system call. That is slow, so it
	// ends when a process has brought in no code for a while, unless code is awaited.
	bool holds_maps(pid_t pid) const { return !unheld_.count(pid); }
	void await_code(bool awaited) { *code_awaited_ = awaited; }

	// Hooks work in the process of thread `tid`, for as long as its maps are held.
	void add_hook(pid_t tid, uint64_t key, const CallHook &hook) const;
	void remove_hook(pid_t tid, uint64_t key) const;

private:
	explicit CommandHolder(std::atomic<bool> *code_awaited) : code_awaited_(code_awaited) {}

	std::atomic<bool> *code_awaited_; // in a page that is shared with the tracer
	std::unique_ptr<TracerProcess> tracer_;
	TracerSocket stopper_; // to its ThreadStopper
	std::set<pid_t> unheld_;
	bool ended_ = false;
};

} // namespace nee

#endif
