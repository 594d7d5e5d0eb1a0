/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_SYSTEM_CALLS_HPP
#define PERF_NEE_ARCH_X86_64_SYSTEM_CALLS_HPP

#include <array>
#include <asm/perf_regs.h>
#include <cstdint>
#include <optional>
#include <string_view>
#include <sys/user.h>

namespace nee::arch {

// perf builds with a short list of system calls that hides the C library's.
enum SystemCallNumber : long {
	SYS_CLOSE = 3,
	SYS_MMAP = 9,
	SYS_MPROTECT = 10,
	SYS_MUNMAP = 11,
	SYS_RT_SIGPROCMASK = 14,
	SYS_MREMAP = 25,
	SYS_MADVISE = 28,
	SYS_GETPID = 39,
	SYS_CLONE = 56,
	SYS_FORK = 57,
	SYS_VFORK = 58,
	SYS_EXECVE = 59,
	SYS_PTRACE = 101,
	SYS_PRCTL = 157,
	SYS_GETTID = 186,
	SYS_FUTEX = 202,
	SYS_RESTART_SYSCALL = 219,
	SYS_EXIT_GROUP = 231,
	SYS_EPOLL_WAIT = 232,
	SYS_SET_ROBUST_LIST = 273,
	SYS_EPOLL_PWAIT = 281,
	SYS_PROCESS_VM_READV = 310,
	SYS_KCMP = 312,
	SYS_SECCOMP = 317,
	SYS_MEMFD_CREATE = 319,
	SYS_EXECVEAT = 322,
	SYS_PKEY_MPROTECT = 329
};

// As asm/perf_regs.h numbers them. Go passes a call's number and arguments in its first four.
constexpr uint8_t SYSTEM_CALL_REGISTERS[] = {PERF_REG_X86_DI, PERF_REG_X86_SI, PERF_REG_X86_DX,
					     PERF_REG_X86_R10};
constexpr uint8_t GO_ARGUMENT_REGISTERS[] = {PERF_REG_X86_AX, PERF_REG_X86_BX, PERF_REG_X86_CX,
					     PERF_REG_X86_DI};

constexpr uint32_t AUDIT_ARCHITECTURE = 0xc000003e; // as seccomp sees it

// The system call that a stopped thread is entering or leaving.
struct SystemCall {
	enum class Name {
		Other, // and every call of a 32-bit program
		Write,
		Open,
		Openat,
		Close,
		Mmap,
		Mprotect, // or pkey_mprotect
		Mremap,
		Execve,
		Execveat,
		Clone // or clone3, fork or vfork
	};

	Name name{};
	std::array<uint64_t, 6> arguments;
	std::optional<int64_t> result; // unset on the way in; a negative errno for a failure
};

SystemCall::Name system_call_name(uint64_t number);
// Unset if the thread entered the kernel in another way, such as an interrupt.
std::optional<SystemCall> system_call_in(const user_regs_struct &registers);
void set_arguments(user_regs_struct &registers, const std::array<uint64_t, 6> &arguments);
uint64_t system_call_result(const user_regs_struct &registers);
// Has the kernel make the interrupted call again, unless a signal's handler ends it.
void repeat_system_call(user_regs_struct &registers);
// Whether the interrupted call will go on as restart_syscall.
bool needs_restart_call(const user_regs_struct &registers);
// As the thread will have them in user mode, if no signal comes.
user_regs_struct after_restart(user_regs_struct registers);
// Of a thread that sleeps in a call which may yet be restarted; `number` is negative if in none.
user_regs_struct registers_in_call(uint64_t number, const std::array<uint64_t, 6> &arguments,
				   uint64_t ip, uint64_t sp);

// Of epoll_wait or epoll_pwait; zero for any other call.
int timeout_ms(const user_regs_struct &registers);
void set_timeout_ms(user_regs_struct &registers, int timeout);
// Whether this code after a system call is a C library's or Go's, which returns without using
// the call's arguments again.
bool ends_system_call_wrapper(std::string_view code);

uint64_t instruction_pointer(const user_regs_struct &registers);
void set_instruction_pointer(user_regs_struct &registers, uint64_t ip);
uint64_t stack_pointer(const user_regs_struct &registers);
uint64_t thread_pointer(const user_regs_struct &registers);
uint64_t other_thread_pointer(const user_regs_struct &registers);

// The breakpoint instruction, which is one byte long.
constexpr char BREAKPOINT = '\xcc';
// Where the breakpoint is, if one is what has stopped the thread.
uint64_t breakpoint_address(const user_regs_struct &registers);

} // namespace nee::arch

#endif
