// SPDX-License-Identifier: GPL-2.0
#include "nee/target/ptrace.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/arch/x86_64/system_calls.hpp"

namespace nee {
namespace {

using Reason = TraceStop::Reason;

constexpr int SYSTEM_CALL_STOP = SIGTRAP | 0x80;
// Requests that are newer than some C libraries.
constexpr long GET_RSEQ_CONFIGURATION = 0x420f, GET_SYSCALL_USER_DISPATCH_CONFIG = 0x4211;

// `status` is the signal, below the event if there is one.
TraceStop classify(pid_t tid, int status)
{
	const int signal = status & 0xff;
	switch (status >> 8) {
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

std::optional<TraceStop> examine(idtype_t which, pid_t tid, int flags)
{
	siginfo_t change = {};
	if (waitid(which, tid, &change, WEXITED | WSTOPPED | WNOWAIT | __WALL | flags) ||
	    !change.si_pid)
		return std::nullopt;
	tid = change.si_pid;
	if (change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED)
		return TraceStop{tid, Reason::Death};
	return classify(tid, change.si_status);
}

long options_for(unsigned stops)
{
	long options = PTRACE_O_TRACESYSGOOD;
	if (stops & Tracee::NEW_THREADS)
		options |= PTRACE_O_TRACECLONE;
	if (stops & Tracee::CHILDREN)
		options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
	if (stops & Tracee::EXEC_AND_EXIT)
		options |= PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
	return options;
}

} // namespace

std::optional<TraceStop> next_trace_stop()
{
	return examine(P_ALL, 0, WNOHANG);
}

std::optional<TraceStop> await_trace_stop()
{
	return examine(P_ALL, 0, __WNOTHREAD);
}

bool Tracee::seize(unsigned stops) const
{
	return !ptrace(PTRACE_SEIZE, tid_, nullptr, options_for(stops));
}

void Tracee::set_stops(unsigned stops) const
{
	ptrace(PTRACE_SETOPTIONS, tid_, nullptr, options_for(stops));
}

bool Tracee::interrupt() const
{
	return !ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr);
}

std::optional<TraceStop> Tracee::await_stop() const
{
	return examine(P_PID, tid_, 0);
}

// At a stop of its own making, ptrace leaves the status in si_code.
std::optional<TraceStop> Tracee::current_stop() const
{
	siginfo_t cause;
	if (ptrace(PTRACE_GETSIGINFO, tid_, nullptr, &cause))
		return std::nullopt;
	const bool own = cause.si_code > SI_KERNEL && (cause.si_code & 0x7f) == cause.si_signo;
	return classify(tid_, own ? cause.si_code : cause.si_signo);
}

void Tracee::collect_stop() const
{
	siginfo_t stop;
	waitid(P_PID, tid_, &stop, WSTOPPED | WNOHANG | __WALL);
}

void Tracee::collect_if_dead() const
{
	if (const auto change = examine(P_PID, tid_, WNOHANG);
	    change && change->reason == Reason::Death)
		collect_death();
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

bool Tracee::set_registers(const user_regs_struct &registers) const
{
	return !ptrace(PTRACE_SETREGS, tid_, nullptr, &registers);
}

uint64_t Tracee::blocked_signals() const
{
	uint64_t mask = 0;
	ptrace(PTRACE_GETSIGMASK, tid_, sizeof(mask), &mask);
	return mask;
}

void Tracee::block_signals(uint64_t mask) const
{
	ptrace(PTRACE_SETSIGMASK, tid_, sizeof(mask), &mask);
}

uint64_t Tracee::rseq_area() const
{
	uint64_t area = 0;
	syscall(arch::SYS_PTRACE, GET_RSEQ_CONFIGURATION, tid_, sizeof(area), &area);
	return area;
}

bool Tracee::dispatches_system_calls() const
{
	uint64_t config[4] = {}; // the mode comes first
	syscall(arch::SYS_PTRACE, GET_SYSCALL_USER_DISPATCH_CONFIG, tid_, sizeof(config), config);
	return config[0];
}

size_t Tracee::seccomp_filter(unsigned index, void *instructions) const
{
	return std::max(ptrace(PTRACE_SECCOMP_GET_FILTER, tid_, long(index), instructions), 0L);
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
	arch::repeat_system_call(registers);
	set_registers(registers);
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

bool Tracee::detach(int signal) const
{
	return !ptrace(PTRACE_DETACH, tid_, nullptr, long(signal));
}

} // namespace nee
