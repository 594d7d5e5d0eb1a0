// SPDX-License-Identifier: GPL-2.0
#include "nee/target/ptrace.hpp"

#include <cerrno>
#include <csignal>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "nee/arch/x86_64/system_calls.hpp"

namespace nee {
namespace {

using Reason = TraceStop::Reason;

constexpr int SYSTEM_CALL_STOP = SIGTRAP | 0x80;
constexpr int RESTART_UNLESS_HANDLED = -514; // the kernel's ERESTARTNOHAND

std::optional<TraceStop> examine(idtype_t which, pid_t tid, int flags)
{
	siginfo_t change = {};
	if (waitid(which, tid, &change, WEXITED | WSTOPPED | WNOWAIT | __WALL | flags) ||
	    !change.si_pid)
		return std::nullopt;
	tid = change.si_pid;
	if (change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED)
		return TraceStop{tid, Reason::Death};

	const int signal = change.si_status & 0xff;
	switch (change.si_status >> 8) {
	case 0:
		return signal == SYSTEM_CALL_STOP ? TraceStop{tid, Reason::SystemCall}
						  : TraceStop{tid, Reason::Signal, signal};
	case PTRACE_EVENT_STOP:
		return TraceStop{tid, signal == SIGTRAP ? Reason::Interrupt : Reason::JobControl};
	case PTRACE_EVENT_EXEC:
		return TraceStop{tid, Reason::Exec};
	case PTRACE_EVENT_EXIT:
		return TraceStop{tid, Reason::Exit};
	default:
		return TraceStop{tid, Reason::Clone};
	}
}

} // namespace

std::optional<TraceStop> next_trace_stop()
{
	return examine(P_ALL, 0, WNOHANG);
}

bool Tracee::seize(unsigned stops) const
{
	long options = PTRACE_O_TRACESYSGOOD;
	if (stops & NEW_THREADS)
		options |= PTRACE_O_TRACECLONE;
	if (stops & CHILDREN)
		options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
	if (stops & EXEC_AND_EXIT)
		options |= PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
	return !ptrace(PTRACE_SEIZE, tid_, nullptr, options);
}

bool Tracee::interrupt() const
{
	return !ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr);
}

std::optional<TraceStop> Tracee::await_stop() const
{
	return examine(P_PID, tid_, 0);
}

void Tracee::collect_stop() const
{
	siginfo_t stop;
	waitid(P_PID, tid_, &stop, WSTOPPED | WNOHANG | __WALL);
}

void Tracee::collect_death() const
{
	waitpid(tid_, nullptr, __WALL);
}

user_regs_struct Tracee::registers() const
{
	user_regs_struct registers = {};
	ptrace(PTRACE_GETREGS, tid_, nullptr, &registers);
	return registers;
}

pid_t Tracee::other_thread() const
{
	unsigned long tid = 0;
	ptrace(PTRACE_GETEVENTMSG, tid_, nullptr, &tid);
	return pid_t(tid);
}

void Tracee::restart_interrupted_call(user_regs_struct registers) const
{
	const auto call = arch::system_call_in(registers);
	// close() has released its descriptor even when it fails.
	if (!call || call->result != -EINTR || call->name == arch::SystemCall::Name::Close)
		return;
	arch::set_system_call_result(registers, RESTART_UNLESS_HANDLED);
	ptrace(PTRACE_SETREGS, tid_, nullptr, &registers);
}

void Tracee::resume(int signal) const
{
	ptrace(PTRACE_CONT, tid_, nullptr, long(signal));
}

void Tracee::resume_until_system_call(int signal) const
{
	ptrace(PTRACE_SYSCALL, tid_, nullptr, long(signal));
}

void Tracee::await_continue() const
{
	ptrace(PTRACE_LISTEN, tid_, nullptr, nullptr);
}

void Tracee::detach(int signal) const
{
	ptrace(PTRACE_DETACH, tid_, nullptr, long(signal));
}

} // namespace nee
