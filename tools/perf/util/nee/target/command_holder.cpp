// SPDX-License-Identifier: GPL-2.0
#include "nee/target/command_holder.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <map>
#include <sys/mman.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/target/process.hpp"
#include "nee/target/ptrace.hpp"

namespace nee {
namespace {

using arch::SystemCall;
using Type = HolderNotice::Type;

// A process stops being held at system calls after this many that brought no new code...
constexpr unsigned QUIET_CALLS = 256;
// ...unless a probe still waits for its code; and after this many in any case.
constexpr unsigned MOST_CALLS = 20000;
constexpr unsigned STOPS_PER_TURN = 16;

struct Request {
	enum class Type {
		Release,
		AddHook,
		RemoveHook
	};

	Type type{};
	pid_t tid;
	uint64_t key = 0;
	CallHook hook = {};
};

// The memory to which a finished system call may have brought code, or else a library's data;
// usually empty.
Range new_code(const SystemCall &call, bool with_data)
{
	constexpr uint64_t KIND = MAP_TYPE | MAP_FIXED | MAP_ANONYMOUS;
	const auto &arguments = call.arguments;
	const uint64_t result = *call.result;
	if (*call.result < 0)
		return {};
	const bool data =
		arguments[2] & PROT_WRITE && (arguments[3] & KIND) == (MAP_PRIVATE | MAP_FIXED);
	if (call.name == SystemCall::Name::Mmap &&
	    (arguments[2] & PROT_EXEC || (with_data && data)))
		return {result, result + arguments[1]};
	if (call.name == SystemCall::Name::Mprotect && arguments[2] & PROT_EXEC)
		return {arguments[0], arguments[0] + arguments[1]};
	// Allocators let the kernel choose the address. A program that replaces its text does not.
	if (call.name == SystemCall::Name::Mremap && arguments[3] & MREMAP_FIXED)
		return {result, result + arguments[2]};
	return {};
}

// The side of a CommandHolder that runs in the tracer.
class Holder {
public:
	Holder(const HolderSetup &setup, const std::atomic<bool> &code_awaited, TracerLoop &loop,
	       const TracerSocket &stop_requests)
		: setup_(setup), code_awaited_(code_awaited), loop_(loop),
		  stop_requests_(stop_requests)
	{
	}

	// Returning lets every thread go, so a tool that is stopped or stuck holds none for good.
	void run()
	{
		const int code = seize() ? 0 : errno;
		connected_ = loop_.socket().send(code) && !code;
		while (connected_ &&
		       ((held_.empty() && stopper_.idle()) || monotonic_ns() < deadline_)) {
			const TracerLoop::Ready ready = loop_.wait({stop_requests_.fd()});
			if (ready.message)
				take_request();
			else if (ready.other)
				take_stop_request();
			if (ready.stops && stopper_.idle())
				take_stops();
		}
	}

private:
	struct TracedProcess {
		unsigned threads = 0; // that have not begun to exit
		bool stops_at_calls = false;
		unsigned calls = 0, quiet_calls = 0;
		std::map<uint64_t, CallHook> hooks = {};
		Range last_trap = {};
	};
	struct TracedThread {
		pid_t pid;
		bool exiting = false;
	};

	bool seize()
	{
		const timeval patience = {setup_.hold_ms / 1000,
					  suseconds_t(setup_.hold_ms % 1000) * 1000};
		setsockopt(loop_.socket().fd(), SOL_SOCKET, SO_SNDTIMEO, &patience,
			   sizeof(patience));
		add_thread(setup_.root, setup_.root);
		return Tracee(setup_.root)
			.seize(Tracee::NEW_THREADS | Tracee::EXEC_AND_EXIT |
			       (setup_.inherit ? Tracee::CHILDREN : 0U));
	}

	void add_thread(pid_t tid, pid_t pid)
	{
		threads_[tid] = {pid};
		processes_[pid].threads++;
	}

	TracedProcess &process_with(pid_t tid) { return processes_[threads_[tid].pid]; }

	void tell(const HolderNotice &notice) { connected_ &= loop_.socket().send(notice); }

	void hold(pid_t tid, HolderNotice notice)
	{
		Tracee(tid).collect_stop();
		if (held_.empty())
			postpone_deadline();
		held_.insert(tid);
		notice.pid = threads_[tid].pid;
		notice.held = tid;
		tell(notice);
	}

	void hold(pid_t tid, Type why, const Range &range = {})
	{
		HolderNotice notice{why};
		notice.range = range;
		hold(tid, notice);
	}

	void postpone_deadline() { deadline_ = monotonic_ns() + setup_.hold_ms * NS_PER_MS; }

	void take_request()
	{
		Request request{};
		connected_ = loop_.socket().receive(request) > 0;
		if (!connected_ || !threads_.count(request.tid))
			return;
		postpone_deadline();
		if (request.type == Request::Type::AddHook)
			process_with(request.tid).hooks[request.key] = request.hook;
		else if (request.type == Request::Type::RemoveHook)
			process_with(request.tid).hooks.erase(request.key);
		else if (held_.erase(request.tid))
			resume(request.tid);
	}

	// While a process is stopped for the tool, all stops are left waiting.
	void take_stop_request()
	{
		StopRequest request;
		connected_ = stop_requests_.receive(request) > 0;
		if (!connected_)
			return;
		postpone_deadline();
		if (request.type == StopRequest::Type::Stop && !processes_.count(request.pid)) {
			connected_ = stop_requests_.send(StopReply{ThreadStopper::NOT_TRACED});
			return;
		}
		connected_ = stopper_.serve(request, stop_requests_);
		if (request.type != StopRequest::Type::Resume)
			return;
		for (const pid_t tid : held_) {
			if (const auto stop = Tracee(tid).current_stop();
			    stop && stop->reason != TraceStop::Reason::Exit)
				Tracee(tid).collect_stop();
		}
		loop_.leave_stops();
	}

	void resume(pid_t tid, int signal = 0)
	{
		if (process_with(tid).stops_at_calls)
			Tracee(tid).resume_until_system_call(signal);
		else
			Tracee(tid).resume(signal);
	}

	// A few at a time, so that a thread that never stops calling cannot starve the releases.
	void take_stops()
	{
		for (unsigned taken = 0; taken < STOPS_PER_TURN; taken++) {
			const std::optional<TraceStop> stop = next_trace_stop();
			if (!stop)
				return;
			take_stop(*stop);
		}
		loop_.leave_stops();
	}

	void take_stop(const TraceStop &stop)
	{
		const pid_t tid = stop.tid;
		if (stop.reason != TraceStop::Reason::Death && !threads_.count(tid))
			return adopt(tid, 0);
		switch (stop.reason) {
		case TraceStop::Reason::Signal:
			return take_signal(tid, stop.signal);
		case TraceStop::Reason::SystemCall:
			return take_call(tid);
		case TraceStop::Reason::Interrupt:
			return resume(tid);
		case TraceStop::Reason::JobControl:
			return Tracee(tid).await_continue();
		case TraceStop::Reason::Clone:
			return take_clone(tid);
		case TraceStop::Reason::Exec:
			return take_exec(tid);
		case TraceStop::Reason::Exit:
			return was_last(tid) ? hold(tid, Type::Exit, process_with(tid).last_trap)
					     : resume(tid);
		case TraceStop::Reason::Death:
			return take_death(tid);
		}
	}

	void take_signal(pid_t tid, int signal)
	{
		if (signal == SIGTRAP) {
			const uint64_t address = arch::breakpoint_address(Tracee(tid).registers());
			process_with(tid).last_trap = {address, address + sizeof(arch::BREAKPOINT)};
		}
		resume(tid, signal);
	}

	void take_call(pid_t tid)
	{
		TracedProcess &process = process_with(tid);
		const auto call = arch::system_call_in(Tracee(tid).registers());
		if (!process.stops_at_calls || !call)
			return resume(tid);
		if (call->result) {
			const Range code = new_code(*call, setup_.data_mappings);
			if (!code.size())
				return resume(tid);
			process.quiet_calls = 0;
			return hold(tid, Type::Map, code);
		}

		if (++process.calls > MOST_CALLS ||
		    (++process.quiet_calls > QUIET_CALLS && !code_awaited_)) {
			process.stops_at_calls = false;
			tell({Type::MapsUnheld, threads_[tid].pid});
		}
		for (const auto &[key, hook] : process.hooks) {
			if (!is_hooked(tid, *call, hook))
				continue;
			HolderNotice notice{Type::Hook};
			notice.hook = key;
			std::copy_n(call->arguments.begin(), std::size(notice.arguments),
				    notice.arguments);
			process.quiet_calls = 0;
			return hold(tid, notice);
		}
		resume(tid);
	}

	bool is_hooked(pid_t tid, const SystemCall &call, const CallHook &hook) const
	{
		if (hook.call == CallHook::Call::Write)
			return call.name == SystemCall::Name::Write &&
			       (hook.fd < 0 || hook.fd == int(call.arguments[0]));
		if (call.name != SystemCall::Name::Open && call.name != SystemCall::Name::Openat)
			return false;
		std::string start(setup_.open_prefix.size(), '\0');
		read_memory(tid, call.arguments[call.name == SystemCall::Name::Open ? 0 : 1],
			    start.data(), start.size());
		return start == setup_.open_prefix;
	}

	void take_exec(pid_t pid)
	{
		threads_.erase(Tracee(pid).other_thread());
		processes_[pid] = {0, !setup_.execs_only};
		add_thread(pid, pid);
		hold(pid, Type::Exec);
	}

	// The parent waits until its child has been seen, so that it cannot be gone by then.
	void take_clone(pid_t tid)
	{
		const pid_t child = Tracee(tid).other_thread();
		if (child && !threads_.count(child)) {
			const std::optional<TraceStop> first = Tracee(child).await_stop();
			if (first && first->reason != TraceStop::Reason::Death)
				adopt(child, threads_[tid].pid);
		}
		resume(tid);
	}

	// `parent` is zero if the new thread's stop has come before that of its maker.
	void adopt(pid_t tid, pid_t parent)
	{
		if (const pid_t pid = process_of(tid); pid != tid) {
			add_thread(tid, pid);
			return resume(tid);
		}
		if (!setup_.inherit) {
			Tracee(tid).detach();
			return;
		}
		add_thread(tid, tid);
		processes_[tid].stops_at_calls = !setup_.execs_only;
		HolderNotice notice{Type::Fork};
		const Result<ProcessStat> stat = read_process_stat(tid);
		notice.parent = parent || !stat ? parent : stat->parent;
		hold(tid, notice);
	}

	bool was_last(pid_t tid)
	{
		return !std::exchange(threads_[tid].exiting, true) && !--process_with(tid).threads;
	}

	void take_death(pid_t tid)
	{
		Tracee(tid).collect_death();
		if (!threads_.count(tid))
			return;
		if (was_last(tid))
			tell({Type::Exit, threads_[tid].pid});
		held_.erase(tid);
		threads_.erase(tid);
		processes_.erase(tid);
	}

	HolderSetup setup_;
	const std::atomic<bool> &code_awaited_;
	TracerLoop &loop_;
	const TracerSocket &stop_requests_;
	bool connected_ = false;
	std::map<pid_t, TracedProcess> processes_;
	std::map<pid_t, TracedThread> threads_;
	std::set<pid_t> held_;
	ThreadStopper stopper_{&held_};
	uint64_t deadline_ = 0;
};

} // namespace

Result<std::unique_ptr<CommandHolder>> CommandHolder::start(const HolderSetup &setup)
{
	void *page = mmap(nullptr, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			  -1, 0);
	if (page == MAP_FAILED)
		return fail_errno("cannot trace it");
	std::unique_ptr<CommandHolder> holder(
		new CommandHolder(new (page) std::atomic<bool>(true)));
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return fail_errno("cannot trace it");
	holder->stopper_ = TracerSocket(Fd(ends[0]));
	const TracerSocket theirs{Fd(ends[1])};
	const auto hold = [&](TracerLoop &loop) {
		Holder(setup, *holder->code_awaited_, loop, theirs).run();
	};
	holder->tracer_ = NEE_TRY(TracerProcess::start("perf-nee-hold", hold, theirs.fd()));
	int code = ECHILD;
	holder->tracer_->socket().receive(code);
	errno = code;
	if (code)
		return fail_errno("cannot trace it");
	return holder;
}

CommandHolder::~CommandHolder()
{
	munmap(code_awaited_, PAGE_BYTES);
}

std::optional<HolderNotice> CommandHolder::next()
{
	while (!ended_) {
		HolderNotice notice;
		if (tracer_->socket().receive(notice, MSG_DONTWAIT) < 0 && errno == EAGAIN)
			break;
		ended_ = notice.type == Type::Lost;
		if (notice.type == Type::MapsUnheld) {
			unheld_.insert(notice.pid);
			continue;
		}
		if (notice.type == Type::Exec || notice.type == Type::Fork)
			unheld_.erase(notice.pid);
		return notice;
	}
	return std::nullopt;
}

void CommandHolder::release(pid_t tid) const
{
	tracer_->socket().send(Request{Request::Type::Release, tid});
}

void CommandHolder::add_hook(pid_t tid, uint64_t key, const CallHook &hook) const
{
	tracer_->socket().send(Request{Request::Type::AddHook, tid, key, hook});
}

void CommandHolder::remove_hook(pid_t tid, uint64_t key) const
{
	tracer_->socket().send(Request{Request::Type::RemoveHook, tid, key});
}

} // namespace nee
