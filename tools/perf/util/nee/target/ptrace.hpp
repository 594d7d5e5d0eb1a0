/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tool's only use of ptrace. Four tracers are built on it: the gate that holds new
 * threads while events are opened, the holder of a launched command, the stopper of a process
 * that is to be patched, and the sampler of enclaves.
 *
 * A tracer may die at any instant, and the kernel then lets its threads go. So nothing here
 * uses PTRACE_ATTACH, whose SIGSTOP would be left behind, and a stop is examined without
 * being collected, so that a signal which caused it is still delivered.
 */
#ifndef PERF_NEE_TARGET_PTRACE_HPP
#define PERF_NEE_TARGET_PTRACE_HPP

#include <cstdint>
#include <optional>
#include <sys/types.h>
#include <sys/user.h>

namespace nee {

struct TraceStop {
	enum class Reason {
		Signal,	    // it is about to get `signal`
		SystemCall, // on the way in or out
		Interrupt,  // by interrupt(), or as a new thread's first stop
		JobControl,
		Clone, // it has started a thread or a child
		Exec,
		Exit, // its memory can still be read
		Death // its parent is told only after collect_death()
	};

	pid_t tid;
	Reason reason{};
	int signal = 0;
};

// A stop of any thread that the caller traces. It comes again until the thread has been
// resumed or the stop collected. Does not wait.
std::optional<TraceStop> next_trace_stop();
// The same, but it waits. Unset, with errno, if a signal comes or there is no tracee.
std::optional<TraceStop> await_trace_stop();

// A thread that the calling thread traces, or is about to. Any thread can be killed at any
// time, so a request that finds it gone does nothing.
class Tracee {
public:
	// What a thread stops at, besides signals.
	enum Stops : unsigned {
		NEW_THREADS = 1,
		CHILDREN = 2,
		EXEC_AND_EXIT = 4
	};

	explicit Tracee(pid_t tid) : tid_(tid) {}

	// Does not stop the thread. Both set errno on failure.
	bool seize(unsigned stops) const;
	bool interrupt() const;
	// Once it is stopped.
	void set_stops(unsigned stops) const;

	// Unset if a signal ends the wait.
	std::optional<TraceStop> await_stop() const;
	// Unset unless it is stopped for us, whether or not that has been collected.
	std::optional<TraceStop> current_stop() const;
	// Takes its stop out of next_trace_stop(), and leaves it stopped.
	void collect_stop() const;
	void collect_death() const;
	void collect_if_dead() const;

	user_regs_struct registers() const;
	bool set_registers(const user_regs_struct &registers) const;
	// A bit for each signal. In a call like ppoll, it is the mask that the call will restore.
	uint64_t blocked_signals() const;
	void block_signals(uint64_t mask) const;
	// Its struct rseq, or zero.
	uint64_t rseq_area() const;
	// Whether it has asked for SIGSYS at its system calls, as Wine does.
	bool dispatches_system_calls() const;
	// Returns the number of instructions, at most 4096; zero if they cannot be read.
	size_t seccomp_filter(unsigned index, void *instructions) const;
	// At a Clone, the new thread. At an Exec, the id that this thread had before it.
	pid_t other_thread() const;
	// Some calls, such as epoll_wait, fail with EINTR at any stop. This has the kernel
	// restart such a call, unless a signal's handler would have ended it anyway.
	void restart_interrupted_call(user_regs_struct registers) const;

	void resume(int signal = 0) const;
	void resume_until_system_call(int signal = 0) const;
	// At a JobControl stop: it stays stopped until it gets SIGCONT.
	void await_continue() const;
	bool detach(int signal = 0) const;

private:
	pid_t tid_;
};

} // namespace nee

#endif
