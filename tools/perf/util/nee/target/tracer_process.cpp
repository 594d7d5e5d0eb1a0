// SPDX-License-Identifier: GPL-2.0
#include "nee/target/tracer_process.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

namespace nee {
namespace {

// SIGSTOP cannot be blocked, and a stopped tracer would freeze its threads. So the tracer
// keeps putting off a timer that sends it SIGCONT.
constexpr unsigned POSTPONE_EVERY_MS = 250;
constexpr itimerspec WATCHDOG = {{1, 0}, {1, 0}};

// Copies of the tool's descriptors would keep probes armed and pipes open.
void close_all_but(int one, int other)
{
	int next = 0;
	for (const int kept : {std::min(one, other), std::max(one, other)}) {
		if (kept > next)
			close_range(next, kept - 1, 0);
		next = kept + 1;
	}
	closefrom(next);
}

// Its first message is an errno, or zero.
[[noreturn]] void become_tracer(const char *name, const std::function<void(TracerLoop &)> &main,
				TracerSocket socket, int kept)
{
	// The terminal's signals are for the command and the tool.
	sigset_t signals;
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, nullptr);
	prctl(PR_SET_NAME, name);
	close_all_but(socket.fd(), kept);

	// The kernel reports no stop to a tracer that ignores SIGCHLD.
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	Fd stops(signalfd(-1, &signals, 0));
	sigevent wake = {};
	wake.sigev_notify = SIGEV_SIGNAL;
	wake.sigev_signo = SIGCONT;
	timer_t watchdog = {};
	const int code = stops && !timer_create(CLOCK_MONOTONIC, &wake, &watchdog) &&
					 !timer_settime(watchdog, 0, &WATCHDOG, nullptr)
				 ? 0
				 : errno;
	if (socket.send(code) && !code) {
		TracerLoop loop(std::move(socket), std::move(stops), watchdog);
		main(loop);
	}
	_exit(0);
}

} // namespace

TracerLoop::Ready TracerLoop::wait(const std::vector<int> &others, unsigned timeout_ms)
{
	if (const uint64_t now = monotonic_ns();
	    now - watchdog_set_ >= POSTPONE_EVERY_MS * NS_PER_MS) {
		timer_settime(watchdog_, 0, &WATCHDOG, nullptr);
		watchdog_set_ = now;
	}
	std::vector<pollfd> waits = {{stops_.get(), POLLIN, 0}, {socket_.fd(), POLLIN, 0}};
	for (const int fd : others)
		waits.push_back({fd, POLLIN, 0});
	poll(waits.data(), waits.size(), int(std::min(timeout_ms, POSTPONE_EVERY_MS)));

	signalfd_siginfo ignored;
	return {waits[0].revents && read(stops_.get(), &ignored, sizeof(ignored)) > 0,
		waits[1].revents != 0, !others.empty() && waits[2].revents};
}

void TracerLoop::leave_stops() const
{
	raise(SIGCHLD);
}

Result<std::unique_ptr<TracerProcess>>
TracerProcess::start(const char *name, const std::function<void(TracerLoop &)> &main, int kept)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return fail_errno("cannot start %s", name);
	std::unique_ptr<TracerProcess> tracer(new TracerProcess);
	tracer->socket_ = TracerSocket(Fd(ends[0]));
	Fd theirs(ends[1]);

	tracer->pid_ = fork();
	if (!tracer->pid_)
		become_tracer(name, main, TracerSocket(std::move(theirs)), kept);
	int code = tracer->pid_ < 0 ? errno : ECHILD;
	theirs.reset();
	tracer->socket_.receive(code);
	errno = code;
	if (code)
		return fail_errno("cannot start %s", name);
	return tracer;
}

TracerProcess::~TracerProcess()
{
	if (pid_ > 0 && getpid() == owner_ && !kill(pid_, SIGKILL))
		TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

} // namespace nee
