// SPDX-License-Identifier: GPL-2.0
#include "nee/target/tracer.hpp"

#include <csignal>
#include <cstring>
#include <poll.h>
#include <sched.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

// Neither is destroyed at exit, which may be that of a child in which the thread does not exist.
TracerThread *idle_tracer;
ThreadKeeper *keeper;

void *serve(void *argument)
{
	const TracerSocket &socket = *static_cast<TracerSocket *>(argument);
	// setns() is refused to a process whose threads share their root folder.
	unshare(CLONE_FS);
	pthread_setname_np(pthread_self(), "perf-nee-trace");
	ThreadStopper stopper;
	StopRequest request;
	for (bool serving = socket.send(gettid()); serving;)
		serving = socket.receive(request) > 0 && stopper.serve(request, socket);
	shutdown(socket.fd(), SHUT_RDWR);
	return nullptr;
}

} // namespace

bool start_thread(pthread_t &thread, void *(*main)(void *), void *argument)
{
	constexpr size_t STACK_BYTES = 256 << 10;
	pthread_attr_t attributes;
	sigset_t all, before;
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	const int code = pthread_create(&thread, &attributes, main, argument);
	pthread_sigmask(SIG_SETMASK, &before, nullptr);
	pthread_attr_destroy(&attributes);
	errno = code;
	return !code;
}

Result<std::unique_ptr<TracerThread>> TracerThread::take()
{
	if (TracerThread *idle = std::exchange(idle_tracer, nullptr);
	    idle && idle->owner_ == getpid())
		return std::unique_ptr<TracerThread>(idle);

	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return fail_errno("cannot start a tracer");
	std::unique_ptr<TracerThread> tracer(new TracerThread);
	tracer->socket_ = TracerSocket(Fd(ends[0]));
	tracer->theirs_ = TracerSocket(Fd(ends[1]));
	if (!start_thread(tracer->thread_, serve, &tracer->theirs_))
		return fail_errno("cannot start a tracer");
	tracer->socket_.receive(tracer->tid_);
	return tracer;
}

void TracerThread::give_back(std::unique_ptr<TracerThread> tracer, pid_t pid)
{
	if (!ask(tracer->socket_, {StopRequest::Type::Resume, pid}).error && !idle_tracer)
		idle_tracer = tracer.release();
}

// A thread can be joined a moment before its tracees are let go.
TracerThread::~TracerThread()
{
	if (!tid_ || owner_ != getpid())
		return;
	shutdown(socket_.fd(), SHUT_RDWR);
	pthread_join(thread_, nullptr);
	while (!tgkill(owner_, tid_, 0))
		usleep(10);
}

StopReply ask(const TracerSocket &tracer, const StopRequest &request)
{
	StopReply reply{EPIPE};
	if (!tracer.send(request))
		return reply;
	if (ThreadKeeper *holding = ThreadKeeper::current();
	    holding && request.type == StopRequest::Type::Call) {
		pollfd waits[] = {{tracer.fd(), POLLIN, 0}, {holding->hold_fd(), POLLIN, 0}};
		while (TEMP_FAILURE_RETRY(poll(waits, std::size(waits), -1)) > 0 &&
		       !waits[0].revents)
			holding->excuse(request.id);
	}
	tracer.receive(reply);
	return reply;
}

Error stop_error(pid_t pid, int code)
{
	const char *why = code == ESRCH	      ? "it has exited"
			  : code == ETIMEDOUT ? "one of its threads did not stop"
			  : code == EBUSY     ? "a debugger or another tracer has it"
			  : code == EPERM ? "ptrace is not permitted (see kernel.yama.ptrace_scope)"
					  : strerror(code);
	return {format("cannot stop process %d: %s", pid, why), code};
}

ThreadKeeper::ThreadKeeper()
{
	keeper = this;
}

ThreadKeeper::~ThreadKeeper()
{
	if (keeper == this)
		keeper = nullptr;
}

ThreadKeeper *ThreadKeeper::current()
{
	return keeper && keeper->owner_ == getpid() ? keeper : nullptr;
}

ThreadKeeper::Takeover *ThreadKeeper::take_over(pid_t pid)
{
	if (takeovers_.count(pid))
		return &takeovers_[pid];
	const pid_t tid = held_thread(pid);
	if (!tid)
		return nullptr;
	Result<std::unique_ptr<TracerThread>> tracer = TracerThread::take();
	if (!tracer || ask((*tracer)->socket(), {StopRequest::Type::Interrupt, pid, tid}).error)
		return nullptr;
	end_hold(tid);
	return &(takeovers_[pid] = {tid, std::move(*tracer)});
}

void ThreadKeeper::keep(pid_t pid, std::unique_ptr<TracerThread> tracer)
{
	takeovers_[pid] = {pid, std::move(tracer)};
}

std::unique_ptr<TracerThread> ThreadKeeper::take_back(pid_t pid)
{
	const auto takeover = takeovers_.extract(pid);
	return takeover ? std::move(takeover.mapped().tracer) : nullptr;
}

void ThreadKeeper::let_go(pid_t pid, pid_t tid)
{
	if (const auto found = takeovers_.find(pid);
	    found != takeovers_.end() && found->second.tid == tid)
		TracerThread::give_back(take_back(pid), pid);
}

} // namespace nee
