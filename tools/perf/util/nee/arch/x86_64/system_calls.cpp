// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/system_calls.hpp"

#include <cerrno>
#include <tuple>

namespace nee::arch {
namespace {

using Name = SystemCall::Name;

constexpr uint64_t CODE_SEGMENT_32_BIT = 0x23;
constexpr uint64_t SYSCALL_BYTES = 2;

// The results by which an interrupted call asks to be restarted; user mode never sees them.
enum Restart : int64_t {
	ERESTARTSYS = -512,
	ERESTARTNOINTR = -513,
	ERESTARTNOHAND = -514,
	ERESTART_RESTARTBLOCK = -516
};

// perf builds with a short list of system calls that hides the C library's.
constexpr std::pair<uint64_t, Name> NUMBERS[] = {
	{1, Name::Write},     {2, Name::Open},	    {3, Name::Close},	   {9, Name::Mmap},
	{10, Name::Mprotect}, {25, Name::Mremap},   {56, Name::Clone},	   {57, Name::Clone},
	{58, Name::Clone},    {257, Name::Openat},  {329, Name::Mprotect}, {435, Name::Clone},
	{59, Name::Execve},   {322, Name::Execveat}};

} // namespace

Name system_call_name(uint64_t number)
{
	for (const auto &[known, name] : NUMBERS) {
		if (known == number)
			return name;
	}
	return Name::Other;
}

std::optional<SystemCall> system_call_in(const user_regs_struct &r)
{
	if (int64_t(r.orig_rax) < 0)
		return std::nullopt;
	// The kernel puts -ENOSYS in the result's register until the call has run.
	return SystemCall{r.cs == CODE_SEGMENT_32_BIT ? Name::Other : system_call_name(r.orig_rax),
			  {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
			  int64_t(r.rax) == -ENOSYS ? std::nullopt : std::optional<int64_t>(r.rax)};
}

uint64_t system_call_result(const user_regs_struct &registers)
{
	return registers.rax;
}

void repeat_system_call(user_regs_struct &registers)
{
	registers.rax = ERESTARTNOHAND;
}

bool needs_restart_call(const user_regs_struct &r)
{
	return int64_t(r.orig_rax) >= 0 && int64_t(r.rax) == ERESTART_RESTARTBLOCK;
}

user_regs_struct after_restart(user_regs_struct r)
{
	const auto result = int64_t(r.rax);
	if (needs_restart_call(r))
		r.rax = SYS_RESTART_SYSCALL;
	else if (int64_t(r.orig_rax) >= 0 && result <= ERESTARTSYS && result >= ERESTARTNOHAND)
		r.rax = r.orig_rax;
	else
		return r;
	r.rip -= SYSCALL_BYTES;
	return r;
}

user_regs_struct registers_in_call(uint64_t number, const std::array<uint64_t, 6> &arguments,
				   uint64_t ip, uint64_t sp)
{
	user_regs_struct r = {};
	r.orig_rax = number;
	r.rax = ERESTARTNOINTR;
	set_arguments(r, arguments);
	r.rip = ip;
	r.rsp = sp;
	return r;
}

void set_arguments(user_regs_struct &r, const std::array<uint64_t, 6> &arguments)
{
	std::tie(r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9) = std::tuple_cat(arguments);
}

int timeout_ms(const user_regs_struct &r)
{
	return r.orig_rax == SYS_EPOLL_WAIT || r.orig_rax == SYS_EPOLL_PWAIT ? int(r.r10) : 0;
}

void set_timeout_ms(user_regs_struct &registers, int timeout)
{
	registers.r10 = timeout;
}

// ret, or else cmp $-4096, %rax or cmp $-4095, %rax.
bool ends_system_call_wrapper(std::string_view code)
{
	using namespace std::string_view_literals;
	return code.substr(0, 1) == "\xc3" || code.substr(0, 6) == "\x48\x3d\x00\xf0\xff\xff"sv ||
	       code.substr(0, 6) == "\x48\x3d\x01\xf0\xff\xff";
}

uint64_t instruction_pointer(const user_regs_struct &registers)
{
	return registers.rip;
}

void set_instruction_pointer(user_regs_struct &registers, uint64_t ip)
{
	registers.rip = ip;
}

uint64_t stack_pointer(const user_regs_struct &registers)
{
	return registers.rsp;
}

uint64_t thread_pointer(const user_regs_struct &registers)
{
	return registers.fs_base;
}

uint64_t other_thread_pointer(const user_regs_struct &registers)
{
	return registers.gs_base;
}

uint64_t breakpoint_address(const user_regs_struct &registers)
{
	return registers.rip - sizeof(BREAKPOINT);
}

} // namespace nee::arch
