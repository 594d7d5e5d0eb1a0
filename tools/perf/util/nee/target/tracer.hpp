/* SPDX-License-Identifier: GPL-2.0 */
// Which tracer stops a process, given that a watch may have some of its threads already.
#ifndef PERF_NEE_TARGET_TRACER_HPP
#define PERF_NEE_TARGET_TRACER_HPP

#include <memory>
#include <pthread.h>

#include "nee/target/thread_stopper.hpp"

namespace nee {

// A thread of the tool that runs a ThreadStopper.
class TracerThread {
public:
	// An idle one, or else a new one.
	static Result<std::unique_ptr<TracerThread>> take();
	// Resumes the stop, and keeps the thread for the next take() if it has no tracee left.
	static void give_back(std::unique_ptr<TracerThread> tracer, pid_t pid);
	// Ends the thread, which lets its tracees go.
	~TracerThread();

	const TracerSocket &socket() const { return socket_; }

private:
	TracerThread() = default;

	const pid_t owner_ = getpid();
	TracerSocket socket_, theirs_;
	pid_t tid_ = 0;
	pthread_t thread_ = {};
};

// Starts a thread that blocks all signals, which are for the tool's loop. Sets errno on failure.
bool start_thread(pthread_t &thread, void *(*main)(void *), void *argument);

// Sends the request, and returns the first reply.
StopReply ask(const TracerSocket &tracer, const StopRequest &request);

// Explains the error in a reply. Its code is EBUSY if the process has another tracer.
Error stop_error(pid_t pid, int code);

// What keeps threads waiting for the tool, outside a StoppedProcess. There is at most one, and
// StoppedProcess::stop() consults it for as long as it lives.
class ThreadKeeper {
public:
	ThreadKeeper();
	ThreadKeeper(const ThreadKeeper &) = delete;
	ThreadKeeper &operator=(const ThreadKeeper &) = delete;
	virtual ~ThreadKeeper();

	// Null if there is none, and in a child of the tool.
	static ThreadKeeper *current();

	// Of a ThreadStopper that may be tracing the process already; or null.
	virtual const TracerSocket *tracer() const { return nullptr; }

	// A thread that is held inside the kernel cannot reach a ptrace stop. So it is interrupted
	// and its hold is ended early, after which ptrace holds it, until let_go().
	struct Takeover {
		pid_t tid = 0;
		std::unique_ptr<TracerThread> tracer;
	};
	// Null if no thread of the process is held.
	Takeover *take_over(pid_t pid);

	// A thread that maps code for the tool would be held for that. While it does, excuse()
	// must be called whenever hold_fd() is readable.
	virtual int hold_fd() const { return -1; }
	virtual void excuse(pid_t /* tid */) {}

protected:
	// Zero if there is none.
	virtual pid_t held_thread(pid_t /* pid */) { return 0; }
	virtual void end_hold(pid_t /* tid */) {}
	// Does nothing unless the thread has been taken over.
	void let_go(pid_t pid, pid_t tid);
	// The tracer has the process's one thread stopped, which is then as if taken over.
	void keep(pid_t pid, std::unique_ptr<TracerThread> tracer);
	// Undoes that; null if there is none.
	std::unique_ptr<TracerThread> take_back(pid_t pid);

private:
	const pid_t owner_ = getpid();
	std::map<pid_t, Takeover> takeovers_; // by process
};

} // namespace nee

#endif
