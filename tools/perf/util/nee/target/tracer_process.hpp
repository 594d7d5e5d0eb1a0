/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A child of the tool that traces the target. A traced thread waits for its tracer at every
 * signal, so the tracer is a process of its own that does nothing slow: the tool can then be
 * busy, stopped or killed without holding the target up.
 */
#ifndef PERF_NEE_TARGET_TRACER_PROCESS_HPP
#define PERF_NEE_TARGET_TRACER_PROCESS_HPP

#include <ctime>
#include <functional>
#include <memory>
#include <sys/socket.h>
#include <unistd.h>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// One end of the socket between the tool and a tracer. Each message is one plain struct.
class TracerSocket {
public:
	explicit TracerSocket(Fd fd = {}) : fd_(std::move(fd)) {}

	int fd() const { return fd_.get(); }

	template <typename Message>
	bool send(const Message &message) const
	{
		return ::send(fd(), &message, sizeof(message), MSG_NOSIGNAL) > 0;
	}

	// As recv(): zero once the other end has closed.
	template <typename Message>
	ssize_t receive(Message &message, int flags = 0) const
	{
		return TEMP_FAILURE_RETRY(recv(fd(), &message, sizeof(message), flags));
	}

private:
	Fd fd_;
};

// What a tracer waits for, in its own process.
class TracerLoop {
public:
	struct Ready {
		bool stops;   // next_trace_stop() may have some
		bool message; // or the tool has closed the socket
		bool other;   // the first of those that wait() was given
	};

	TracerLoop(TracerSocket socket, Fd stops, timer_t watchdog)
		: socket_(std::move(socket)), stops_(std::move(stops)), watchdog_(watchdog)
	{
	}

	const TracerSocket &socket() const { return socket_; }
	// Also returns when one of `others` is readable, and at least a few times a second.
	Ready wait(const std::vector<int> &others = {}, unsigned timeout_ms = -1U);
	// Has the next wait() report stops, for a caller that has not taken them all.
	void leave_stops() const;

private:
	TracerSocket socket_;
	Fd stops_;
	timer_t watchdog_;
	uint64_t watchdog_set_ = 0;
};

class TracerProcess {
public:
	// Runs `main` in a process called `name`, which blocks all signals and has none of the
	// tool's descriptors but `kept`. `main` should return once the socket has closed.
	static Result<std::unique_ptr<TracerProcess>>
	start(const char *name, const std::function<void(TracerLoop &)> &main, int kept = -1);
	// Kills it, which lets its threads go. In another child of the tool, only closes the
	// socket.
	~TracerProcess();

	const TracerSocket &socket() const { return socket_; }

private:
	TracerProcess() = default;

	const pid_t owner_ = getpid();
	pid_t pid_ = 0;
	TracerSocket socket_;
};

} // namespace nee

#endif
