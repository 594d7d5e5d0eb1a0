// SPDX-License-Identifier: GPL-2.0
#include "nee/target/ptrace_holder.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <map>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

namespace nee {
namespace {

enum : uint64_t {
	WRITE = 1,
	OPEN = 2,
	MMAP = 9,
	MPROTECT = 10,
	CLONE = 56,
	VFORK = 58,
	OPENAT = 257,
	PKEY_MPROTECT = 329,
	CLONE3 = 435
};

// To be held at mmap a thread must stop at every system call, which is dear. So
// that ends after this many calls of a process without new code...
constexpr unsigned QUIET_CALLS = 256;
// ...unless a probe still waits for its code; and after this many in any case.
constexpr unsigned MOST_CALLS = 20000;

constexpr int SYSCALL_STOP = SIGTRAP | 0x80;
constexpr int EVENT_SHIFT = 8;

// The memory that a system call has just made executable; usually empty.
Range new_code(const user_regs_struct &regs)
{
	constexpr uint64_t MOST_ERRNO = 4095;
	if (regs.rax >= -MOST_ERRNO || !(regs.rdx & PROT_EXEC))
		return {};
	if (regs.orig_rax == MMAP)
		return {regs.rax, regs.rax + regs.rsi};
	if (regs.orig_rax == MPROTECT || regs.orig_rax == PKEY_MPROTECT)
		return {regs.rdi, regs.rdi + regs.rsi};
	return {};
}

bool opens_perf_map(pid_t tid, const user_regs_struct &regs)
{
	if (regs.orig_rax != OPEN && regs.orig_rax != OPENAT)
		return false;
	std::string start(Hook::PERF_MAP_PREFIX.size(), '\0');
	read_memory(tid, regs.orig_rax == OPEN ? regs.rdi : regs.rsi, start.data(), start.size());
	return start == Hook::PERF_MAP_PREFIX;
}

Notice notice_of(Notice::Type type, pid_t pid = 0)
{
	return {type, 0, pid, 0, {}, {}};
}

// Of the call that made a thread, which starts with a copy of its maker's registers.
uint64_t clone_flags(pid_t tid)
{
	user_regs_struct regs = {};
	ptrace(PTRACE_GETREGS, tid, nullptr, &regs);
	if (regs.orig_rax == CLONE3)
		return ptrace(PTRACE_PEEKDATA, tid, regs.rdi, nullptr);
	if (regs.orig_rax == VFORK)
		return CLONE_VM;
	return regs.orig_rax == CLONE ? regs.rdi : 0;
}

class Holder {
public:
	explicit Holder(const HolderSetup &setup) : setup_(setup) {}

	void run()
	{
		sigset_t signals;
		sigemptyset(&signals);
		sigaddset(&signals, SIGCHLD);
		const Fd changes(signalfd(-1, &signals, 0));
		const int code = changes && seize() ? 0 : errno;
		send(setup_.socket, &code, sizeof(code), MSG_NOSIGNAL);

		for (bool connected = !code; connected;) {
			pollfd waits[] = {{changes.get(), POLLIN, 0}, {setup_.socket, POLLIN, 0}};
			signalfd_siginfo ignored;
			poll(waits, std::size(waits), held_.empty() ? -1 : int(setup_.hold_ms));
			if (waits[1].revents)
				connected = take_request();
			if (waits[0].revents && read(changes.get(), &ignored, sizeof(ignored)) > 0)
				take_changes();
			// A tool that is stopped or stuck holds nothing up any longer.
			if (!held_.empty() && monotonic_ns() > deadline_)
				return tell({notice_of(Notice::Type::Lost), false});
		}
	}

private:
	struct Tracee {
		unsigned threads = 0; // that have not begun to exit
		bool stepping = false;
		unsigned calls = 0, quiet_calls = 0;
		std::map<uint64_t, HolderRequest> hooks = {}; // by address
	};
	struct Thread {
		pid_t pid;
		bool exiting = false;
	};

	bool seize()
	{
		const long options =
			PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
			PTRACE_O_TRACEEXIT |
			(setup_.inherit ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0);
		add_thread(setup_.root, setup_.root);
		return !ptrace(PTRACE_SEIZE, setup_.root, nullptr, options);
	}

	void add_thread(pid_t tid, pid_t pid)
	{
		threads_[tid] = {pid};
		processes_[pid].threads++;
	}

	void tell(const HolderMessage &message) const
	{
		send(setup_.socket, &message, sizeof(message), MSG_NOSIGNAL);
	}

	void hold(Notice::Type type, pid_t tid, pid_t parent = 0, const Range &range = {},
		  const HookHit &hit = {})
	{
		siginfo_t stop;
		waitid(P_PID, tid, &stop, WSTOPPED | WNOHANG | __WALL);
		if (held_.empty())
			postpone_deadline();
		held_.push_back(tid);
		tell({{type, uint64_t(tid), threads_[tid].pid, parent, range, hit}, false});
	}

	void postpone_deadline() { deadline_ = monotonic_ns() + setup_.hold_ms * NS_PER_MS; }

	bool take_request()
	{
		HolderRequest request = {};
		if (recv(setup_.socket, &request, sizeof(request), 0) != sizeof(request))
			return false;
		const auto thread = threads_.find(request.tid);
		if (thread == threads_.end())
			return true;
		auto &hooks = processes_[thread->second.pid].hooks;
		if (request.type == HolderRequest::Type::AddHook)
			hooks.insert_or_assign(request.address, request);
		else if (request.type == HolderRequest::Type::RemoveHook)
			hooks.erase(request.address);
		else
			release(request.tid);
		return true;
	}

	void release(pid_t tid)
	{
		postpone_deadline();
		if (const auto held = std::find(held_.begin(), held_.end(), tid);
		    held != held_.end()) {
			held_.erase(held);
			resume(tid);
		}
	}

	void resume(pid_t tid, long signal = 0)
	{
		const bool stepping = processes_[threads_[tid].pid].stepping;
		ptrace(stepping ? PTRACE_SYSCALL : PTRACE_CONT, tid, nullptr, signal);
	}

	// A stop is only looked at, so that its signal is still delivered if we die.
	void take_changes()
	{
		constexpr int ANY = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL;
		for (siginfo_t change = {}; !waitid(P_ALL, 0, &change, ANY) && change.si_pid;
		     change = {}) {
			if (change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED)
				bury(change.si_pid);
			else if (!threads_.count(change.si_pid))
				adopt(change.si_pid, 0);
			else
				take_stop(change.si_pid, change.si_status);
			// A thread that never stops calling must not starve the releases.
			if (!held_.empty()) {
				raise(SIGCHLD);
				return;
			}
		}
	}

	void take_stop(pid_t tid, int status)
	{
		switch (status >> EVENT_SHIFT) {
		case 0:
			return status == SYSCALL_STOP ? take_call(tid) : resume(tid, status);
		case PTRACE_EVENT_STOP:
			if ((status & 0xff) == SIGTRAP)
				return resume(tid);
			ptrace(PTRACE_LISTEN, tid, nullptr, nullptr);
			return;
		case PTRACE_EVENT_EXEC:
			return take_exec(tid);
		case PTRACE_EVENT_EXIT:
			return was_last(tid) ? hold(Notice::Type::Exit, tid) : resume(tid);
		default:
			return take_clone(tid);
		}
	}

	void take_call(pid_t tid)
	{
		const pid_t pid = threads_[tid].pid;
		Tracee &process = processes_[pid];
		user_regs_struct regs = {};
		ptrace(PTRACE_GETREGS, tid, nullptr, &regs);
		if (!process.stepping)
			return resume(tid);
		if (const Range code = new_code(regs); code.size()) {
			process.quiet_calls = 0;
			return hold(Notice::Type::Map, tid, 0, code);
		}

		if (long(regs.rax) != -ENOSYS) // it is leaving the call
			return resume(tid);

		if (++process.calls > MOST_CALLS ||
		    (++process.quiet_calls > QUIET_CALLS && !*setup_.code_awaited)) {
			process.stepping = false;
			tell({notice_of(Notice::Type::Map, pid), true});
		}
		for (const auto &[address, hook] : process.hooks) {
			if (hook.call == Hook::Call::OpenOfMap
				    ? !opens_perf_map(tid, regs)
				    : regs.orig_rax != WRITE ||
					      (hook.fd >= 0 && hook.fd != int(regs.rdi)))
				continue;
			process.quiet_calls = 0;
			return hold(Notice::Type::Hook, tid, 0, {},
				    {address, {regs.rdi, regs.rsi, regs.rdx}});
		}
		resume(tid);
	}

	void take_exec(pid_t pid)
	{
		unsigned long former = pid;
		ptrace(PTRACE_GETEVENTMSG, pid, nullptr, &former);
		threads_.erase(pid_t(former));
		processes_[pid] = {0, true};
		add_thread(pid, pid);
		hold(Notice::Type::Exec, pid);
	}

	// The parent waits until its child has been seen, so that it cannot be gone by then.
	void take_clone(pid_t tid)
	{
		unsigned long child = 0;
		siginfo_t first;
		ptrace(PTRACE_GETEVENTMSG, tid, nullptr, &child);
		if (child && !threads_.count(pid_t(child)) &&
		    !waitid(P_PID, child, &first, WEXITED | WSTOPPED | WNOWAIT | __WALL) &&
		    first.si_code == CLD_TRAPPED)
			adopt(pid_t(child), threads_[tid].pid);
		resume(tid);
	}

	void adopt(pid_t tid, pid_t maker)
	{
		const uint64_t flags = clone_flags(tid);
		if (!maker && flags & CLONE_THREAD)
			maker = process_of(tid);
		else if (const Result<ProcessStat> stat = read_process_stat(tid); stat && !maker)
			maker = stat->parent;

		if (flags & CLONE_THREAD) {
			add_thread(tid, maker);
			return resume(tid);
		}
		if (!setup_.inherit) {
			ptrace(PTRACE_DETACH, tid, nullptr, nullptr);
			return;
		}
		add_thread(tid, tid);
		// Until its exec, the child of vfork has no code of its own.
		if (flags & CLONE_VM)
			return resume(tid);
		processes_[tid].stepping = true;
		hold(Notice::Type::Fork, tid, maker);
	}

	bool was_last(pid_t tid)
	{
		Thread &thread = threads_[tid];
		return !std::exchange(thread.exiting, true) && !--processes_[thread.pid].threads;
	}

	// Only then does its parent hear of it.
	void bury(pid_t tid)
	{
		waitpid(tid, nullptr, __WALL);
		if (!threads_.count(tid))
			return;
		if (was_last(tid))
			tell({notice_of(Notice::Type::Exit, threads_[tid].pid), false});
		held_.erase(std::remove(held_.begin(), held_.end(), tid), held_.end());
		threads_.erase(tid);
		processes_.erase(tid);
	}

	HolderSetup setup_;
	std::map<pid_t, Tracee> processes_;
	std::map<pid_t, Thread> threads_;
	std::vector<pid_t> held_;
	uint64_t deadline_ = 0;
};

} // namespace

void run_holder(const HolderSetup &setup)
{
	Holder(setup).run();
}

} // namespace nee
