/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tracer's side of a StoppedProcess. Only the thread that traces another can give it
 * ptrace requests, so these come over a socket: to the CommandHolder's process if that traces
 * the target already, and otherwise to a thread of the tool. It is a thread of its own because
 * a tracee that sleeps uninterruptibly cannot be detached, except by its tracer's exit.
 */
#ifndef PERF_NEE_TARGET_THREAD_STOPPER_HPP
#define PERF_NEE_TARGET_THREAD_STOPPER_HPP

#include <cerrno>
#include <map>
#include <set>

#include "nee/target/ptrace.hpp"
#include "nee/target/seccomp.hpp"
#include "nee/target/timed_wait.hpp"
#include "nee/target/tracer_process.hpp"

namespace nee {

struct StopRequest {
	enum class Type {
		Interrupt, // thread `id`, without waiting for it
		Stop,	   // all threads of process `id`; a reply for each comes before the last
		Filter,	   // number `index` of thread `id`; the reply is a FilterReply
		Borrow,	   // readies the thread for calls, and gives its registers and mask
		Call,	 // runs it from `registers`, with signals blocked, through one system call
		Restore, // gives it `registers` and `blocked`
		Write,	 // `index` of `bytes` at `address`, in the memory of thread `id`
		FollowExec, // of thread `id`; a second reply comes once it has stopped after that
		Resume	    // all threads but `id`
	};

	// The `index` of FollowExec.
	enum Exec : unsigned {
		ANY_EXEC,   // it is let go if the call fails, or does not come soon
		FIRST_EXEC, // it is followed until one succeeds
		SECOND_EXEC // it stays stopped even if the call fails
	};

	Type type{};
	pid_t pid = 0; // names the stop, of which there can be several at once
	pid_t id = 0;
	unsigned index = 0;
	uint64_t blocked = 0;
	user_regs_struct registers = {};
	uint64_t address = 0;
	char bytes[256] = {};
};

struct StopReply {
	int error = 0;
	pid_t tid = 0;		// Stop: zero in the last reply
	bool in_kernel = false; // Stop: it has not stopped yet, so only its ip and sp are known
	uint64_t blocked = 0;
	user_regs_struct registers = {};
};

struct FilterReply {
	size_t length;
	FilterInstruction code[4096];
};

class ThreadStopper {
public:
	// The replies to Stop if the CommandHolder does not trace the process, and to Resume if
	// some thread is still attached.
	static constexpr int NOT_TRACED = ECHILD, STILL_ATTACHED = EBUSY;
	// The second reply to FollowExec if it was let go so as to gain its program's privilege.
	static constexpr int PRIVILEGED = EACCES;

	struct Thread {
		pid_t pid = 0;
		bool detach = false;
		std::optional<TimedWait> wait = {};
	};
	using Threads = std::map<pid_t, Thread>;

	// In the thread that is to trace. A CommandHolder gives the threads that it holds, and
	// those that it traces stay attached.
	explicit ThreadStopper(const std::set<pid_t> *held = nullptr);
	ThreadStopper(const ThreadStopper &) = delete;
	ThreadStopper &operator=(const ThreadStopper &) = delete;
	~ThreadStopper();

	// Returns whether it could reply, and has not replied STILL_ATTACHED.
	bool serve(const StopRequest &request, const TracerSocket &socket);
	bool idle() const { return stops_.empty(); }

private:
	void tick(uint64_t period_ms) const;
	void guard();
	bool answer(const StopRequest &request, const TracerSocket &socket);
	int follow_exec(const StopRequest &request, const TracerSocket &socket);
	int interrupt(pid_t pid, pid_t tid, Threads &threads);
	int stop(pid_t pid, Threads &threads, std::vector<StopReply> &replies);
	int await(pid_t tid, const Thread &thread, std::vector<StopReply> &replies);
	std::optional<TraceStop> await_stop(pid_t tid, uint64_t patience_ns) const;
	int settle(pid_t tid) const;
	StopReply borrow(pid_t tid) const;
	StopReply call(const StopRequest &request) const;
	int restore(const StopRequest &request) const;
	int resume(pid_t pid, pid_t kept);

	const std::set<pid_t> *held_;
	std::optional<timer_t> ticks_, watchdog_;
	bool guarded_ = false;
	std::map<pid_t, Threads> stops_;
	bool has_strays_ = false; // tracees that are not in stops_
};

} // namespace nee

#endif
