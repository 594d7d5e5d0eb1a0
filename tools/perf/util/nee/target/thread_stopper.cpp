// SPDX-License-Identifier: GPL-2.0
#include "nee/target/thread_stopper.hpp"

#include <algorithm>
#include <csignal>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "nee/arch/x86_64/stubs/injected_code.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"
#include "nee/target/privileged_exec.hpp"
#include "nee/target/process.hpp"

namespace nee {
namespace {

using Reason = TraceStop::Reason;
using Type = StopRequest::Type;

// A wait for a tracee has no timeout, so a timer interrupts it this often.
constexpr uint64_t TICK_MS = 1, EXEC_TICK_MS = 20;
// A signal's handler may make some between a hook and its exec.
constexpr unsigned MOST_CALLS_BEFORE_EXEC = 256;
// For a thread that needs only CPU time, and for one that sleeps uninterruptibly.
constexpr uint64_t RUNNING_PATIENCE_NS = 2 * NS_PER_SECOND, SLEEPING_PATIENCE_NS = 40 * NS_PER_MS;

// While a thread is being seized, those that have been.
thread_local const ThreadStopper::Threads *volatile seized;

// An exec waits until the tracer has collected the other threads, and seizing waits for the exec.
void on_tick(int)
{
	const int code = errno;
	if (const ThreadStopper::Threads *threads = seized) {
		for (const auto &[tid, thread] : *threads) {
			if (tid != thread.pid && thread.detach)
				Tracee(tid).collect_if_dead();
		}
	}
	errno = code;
}

bool is_dead(char state)
{
	return !state || state == 'Z' || state == 'X';
}

// ptrace gives EPERM for a thread that has a tracer or has died, but then still lets it be read.
int why_not_seized(pid_t pid, pid_t tid, int error)
{
	if (is_dead(thread_state(pid, tid)))
		return ESRCH;
	return error == EPERM && open_memory(tid, O_RDONLY) ? EBUSY : error;
}

// Here the thread is on its way to user mode, with no system call or signal half done.
bool is_settled(const TraceStop &stop)
{
	return stop.reason == Reason::Interrupt || stop.reason == Reason::JobControl;
}

// A listing can miss threads when one exits under it, but the link count cannot.
size_t count_threads(pid_t pid)
{
	constexpr nlink_t OWN_LINKS = 2;
	struct stat folder;
	return stat(format("/proc/%d/task", pid).c_str(), &folder) ? 0
								   : folder.st_nlink - OWN_LINKS;
}

// A thread that is preempted in a restartable sequence goes on at its abort handler. The kernel
// sees to that only if the thread is still inside the sequence when it next runs.
void abort_sequence(pid_t tid, user_regs_struct &registers)
{
	constexpr uint64_t CURRENT_SEQUENCE_AT = 8;
	struct {
		uint64_t version_and_flags, start, length, abort;
	} sequence = {};
	uint64_t current = 0;

	if (const uint64_t area = Tracee(tid).rseq_area())
		read_memory(tid, area + CURRENT_SEQUENCE_AT, &current, sizeof(current));
	if (current)
		read_memory(tid, current, &sequence, sizeof(sequence));
	if (arch::instruction_pointer(registers) - sequence.start < sequence.length)
		arch::set_instruction_pointer(registers, sequence.abort);
}

} // namespace

ThreadStopper::ThreadStopper(const std::set<pid_t> *held) : held_(held)
{
	struct sigaction action = {};
	action.sa_handler = on_tick;
	sigaction(SIGRTMAX, &action, nullptr);
	sigaddset(&action.sa_mask, SIGRTMAX);
	pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);

	sigevent event = {};
	event.sigev_notify = SIGEV_THREAD_ID;
	event.sigev_signo = SIGRTMAX;
	event._sigev_un._tid = gettid();
	if (timer_t timer; !timer_create(CLOCK_MONOTONIC, &event, &timer))
		ticks_ = timer;
	event.sigev_notify = SIGEV_SIGNAL;
	event.sigev_signo = SIGCONT;
	if (timer_t timer; !timer_create(CLOCK_MONOTONIC, &event, &timer))
		watchdog_ = timer;
}

ThreadStopper::~ThreadStopper()
{
	for (const std::optional<timer_t> &timer : {ticks_, watchdog_}) {
		if (timer)
			timer_delete(*timer);
	}
}

void ThreadStopper::tick(uint64_t period_ms) const
{
	const timespec period = {0, long(period_ms * NS_PER_MS)};
	const itimerspec setting = {period, period};
	if (ticks_)
		timer_settime(*ticks_, 0, &setting, nullptr);
}

// A tracer that is stopped would keep its tracees stopped. SIGSTOP cannot be put off, so while
// there are any, a timer answers it with SIGCONT.
void ThreadStopper::guard()
{
	const itimerspec setting = idle() ? itimerspec{} : itimerspec{{1, 0}, {1, 0}};
	if (watchdog_ && std::exchange(guarded_, !idle()) != !idle())
		timer_settime(*watchdog_, 0, &setting, nullptr);
}

bool ThreadStopper::serve(const StopRequest &request, const TracerSocket &socket)
{
	if (request.pid)
		stops_.try_emplace(request.pid);
	guard();
	const bool answered = answer(request, socket);
	guard();
	return answered;
}

bool ThreadStopper::answer(const StopRequest &request, const TracerSocket &socket)
{
	if (request.type == Type::Filter) {
		const auto filter = std::make_unique<FilterReply>();
		filter->length = Tracee(request.id).seccomp_filter(request.index, filter->code);
		return socket.send(*filter);
	}
	if (request.type == Type::Write) {
		const Status written =
			write_memory(request.id, request.address, {request.bytes, request.index});
		return socket.send(StopReply{written ? 0 : written.error().code});
	}
	if (request.type == Type::Resume) {
		const int error = resume(request.pid, request.id);
		return socket.send(StopReply{error}) && !error;
	}
	if (!ticks_)
		return socket.send(StopReply{EAGAIN});

	std::vector<StopReply> replies;
	StopReply last;
	tick(TICK_MS);
	if (request.type == Type::Interrupt || request.type == Type::FollowExec)
		last.error = interrupt(request.pid, request.id, stops_[request.pid]);
	else if (request.type == Type::Stop)
		last.error = stop(request.id, stops_[request.pid], replies);
	else if (request.type == Type::Borrow)
		last = borrow(request.id);
	else if (request.type == Type::Call)
		last = call(request);
	else
		last.error = restore(request);
	if (request.type == Type::FollowExec && !last.error && socket.send(last)) {
		tick(EXEC_TICK_MS);
		last.error = follow_exec(request, socket);
		if (last.error && resume(request.pid, 0)) {
			socket.send(last);
			return false;
		}
	}
	tick(0);
	replies.push_back(last);
	return std::all_of(replies.begin(), replies.end(),
			   [&](const StopReply &reply) { return socket.send(reply); });
}

int ThreadStopper::interrupt(pid_t pid, pid_t tid, Threads &threads)
{
	const Tracee tracee(tid);
	const bool stopped = tracee.current_stop().has_value();
	const std::optional<TimedWait> wait = stopped ? std::nullopt : TimedWait::of(tid);
	if (stopped || tracee.interrupt()) {
		threads.try_emplace(tid, Thread{pid, !held_, wait});
		return 0;
	}
	seized = &threads;
	const int error = tracee.seize(held_ ? 0U : Tracee::NEW_THREADS) ? 0 : errno;
	seized = nullptr;
	if (error)
		return why_not_seized(pid, tid, error);
	tracee.interrupt();
	threads[tid] = {pid, true, wait};
	return 0;
}

// A thread that has been seized cannot start another that runs, so the listings settle.
int ThreadStopper::stop(pid_t pid, Threads &threads, std::vector<StopReply> &replies)
{
	const uint64_t deadline = monotonic_ns() + RUNNING_PATIENCE_NS;
	std::set<pid_t> seen;
	while (monotonic_ns() < deadline) {
		const size_t count = count_threads(pid);
		const std::vector<pid_t> listed = threads_of(pid);
		std::vector<pid_t> interrupted;
		bool complete = listed.size() >= count;
		for (const pid_t tid : listed) {
			if (!seen.insert(tid).second)
				continue;
			complete = false;
			if (const int error = interrupt(pid, tid, threads); !error)
				interrupted.push_back(tid);
			else if (error != ESRCH)
				return error;
		}
		for (const pid_t tid : interrupted) {
			if (const int error = await(tid, threads[tid], replies))
				return error;
		}
		if (complete)
			return replies.empty() ? ESRCH : 0;
	}
	return ETIMEDOUT;
}

// Adds a reply for the thread, unless it has died.
int ThreadStopper::await(pid_t tid, const Thread &thread, std::vector<StopReply> &replies)
{
	const Tracee tracee(tid);
	const uint64_t deadline = monotonic_ns() + RUNNING_PATIENCE_NS;
	std::optional<TraceStop> stop = tracee.current_stop();
	while (!stop && !(stop = tracee.await_stop())) {
		const char state = thread_state(thread.pid, tid);
		if (is_dead(state))
			return 0;
		if (const auto registers = state == 'D' ? sleeping_registers(tid) : std::nullopt) {
			replies.push_back({0, tid, true, 0, *registers});
			return 0;
		}
		if (monotonic_ns() > deadline)
			return ETIMEDOUT;
	}
	if (stop->reason == Reason::Death || stop->reason == Reason::Exit)
		return 0;
	has_strays_ |= stop->reason == Reason::Clone;
	if (stop->reason != Reason::JobControl && !(held_ && held_->count(tid))) {
		user_regs_struct registers = tracee.registers();
		if (thread.wait)
			thread.wait->shorten(registers);
		tracee.restart_interrupted_call(registers);
	}
	replies.push_back({0, tid, false, 0, tracee.registers()});
	return 0;
}

// Unset if the thread has died, or takes too long.
std::optional<TraceStop> ThreadStopper::await_stop(pid_t tid, uint64_t patience_ns) const
{
	const uint64_t deadline = monotonic_ns() + patience_ns;
	std::optional<TraceStop> stop = Tracee(tid).current_stop();
	while (!stop && !(stop = Tracee(tid).await_stop())) {
		if (errno != EINTR || monotonic_ns() > deadline)
			return std::nullopt;
	}
	return stop->reason == Reason::Death || stop->reason == Reason::Exit ? std::nullopt : stop;
}

// Lets the thread finish its system call or take its signal, and stops it short of user mode.
int ThreadStopper::settle(pid_t tid) const
{
	while (const std::optional<TraceStop> stop = await_stop(tid, RUNNING_PATIENCE_NS)) {
		if (is_settled(*stop))
			return 0;
		Tracee(tid).interrupt();
		Tracee(tid).resume(stop->signal);
	}
	return ESRCH;
}

StopReply ThreadStopper::borrow(pid_t tid) const
{
	const std::optional<TraceStop> stop = await_stop(tid, SLEEPING_PATIENCE_NS);
	// The holder must still get to see a stop that it has not seen yet.
	if (!stop || (held_ && !held_->count(tid) && !is_settled(*stop)))
		return {EAGAIN};
	if (const int error = settle(tid))
		return {error};

	const Tracee tracee(tid);
	StopReply reply{0, tid, false, tracee.blocked_signals(), tracee.registers()};
	if (!arch::InjectedCode::suits(reply.registers) || tracee.dispatches_system_calls())
		return {ENOTSUP};
	abort_sequence(tid, reply.registers);
	return reply;
}

// The registers come first, since they lead to the code that unblocks the signals.
StopReply ThreadStopper::call(const StopRequest &request) const
{
	const Tracee tracee(request.id);
	if (!tracee.set_registers(request.registers))
		return {ESRCH};
	tracee.block_signals(-1ULL);
	int signal = 0; // only SIGSTOP can come
	for (int stops = 0; stops < 2;) {
		tracee.resume_until_system_call(signal);
		const std::optional<TraceStop> stop = await_stop(request.id, RUNNING_PATIENCE_NS);
		if (!stop)
			return {ESRCH};
		stops += stop->reason == Reason::SystemCall;
		signal = stop->signal;
	}
	return {0, request.id, false, 0, tracee.registers()};
}

// Only a settled thread has its interrupted call restarted by the kernel.
int ThreadStopper::restore(const StopRequest &request) const
{
	if (const int error = settle(request.id))
		return error;
	Tracee(request.id).block_signals(request.blocked);
	return Tracee(request.id).set_registers(request.registers) ? 0 : ESRCH;
}

// The thread has been interrupted. It takes the id of its process as it execs.
int ThreadStopper::follow_exec(const StopRequest &request, const TracerSocket &socket)
{
	using Name = arch::SystemCall::Name;
	bool first = true;
	for (unsigned calls = 0; calls < MOST_CALLS_BEFORE_EXEC;) {
		// A thread that is still at an earlier exec has no stop left to report.
		const auto earlier = first ? Tracee(request.id).current_stop() : std::nullopt;
		const std::optional<TraceStop> stop = earlier ? earlier : await_trace_stop();
		pollfd closed{socket.fd(), POLLIN, 0};
		if (!stop && errno == EINTR && poll(&closed, 1, 0) <= 0)
			continue;
		if (!stop || stop->reason == Reason::Death || stop->reason == Reason::Exit)
			return ESRCH;
		const Tracee tracee(stop->tid);
		if (std::exchange(first, false)) {
			tracee.set_stops(Tracee::EXEC_AND_EXIT);
		} else if (stop->reason == Reason::Exec) {
			// Until then, ptrace refuses a thread whose id has changed.
			tracee.collect_stop();
			stops_[request.pid] = {{stop->tid, {request.pid, true}}};
			return 0;
		}
		const auto call = stop->reason == Reason::SystemCall
					  ? arch::system_call_in(tracee.registers())
					  : std::nullopt;
		if (call && (call->name == Name::Execve || call->name == Name::Execveat)) {
			if (!call->result && would_lose_privilege(stop->tid, *call))
				return PRIVILEGED;
			if (call->result.value_or(0) && request.index != StopRequest::FIRST_EXEC)
				return request.index == StopRequest::SECOND_EXEC ? 0 : ENOEXEC;
		}
		calls += call && request.index != StopRequest::FIRST_EXEC;
		if (stop->reason == Reason::JobControl)
			tracee.await_continue();
		else
			tracee.resume_until_system_call(stop->signal);
	}
	return ENOEXEC;
}

int ThreadStopper::resume(pid_t pid, pid_t kept)
{
	auto threads = std::move(stops_[pid]);
	stops_.erase(pid);
	for (const auto &[tid, thread] : threads) {
		if (tid == kept) {
			stops_[pid][tid] = {thread.pid, thread.detach};
		} else if (thread.detach) {
			const std::optional<TraceStop> stop = Tracee(tid).current_stop();
			has_strays_ |= !stop || !Tracee(tid).detach(stop->signal);
		}
	}
	return !held_ && has_strays_ && idle() ? STILL_ATTACHED : 0;
}

} // namespace nee
