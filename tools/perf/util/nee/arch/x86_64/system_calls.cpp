// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/system_calls.hpp"

#include <cerrno>

namespace nee::arch {
namespace {

using Name = SystemCall::Name;

constexpr uint64_t CODE_SEGMENT_32_BIT = 0x23;

// perf builds with a short list of system calls that hides the C library's.
constexpr std::pair<uint64_t, Name> NUMBERS[] = {
	{1, Name::Write},     {2, Name::Open},	   {3, Name::Close},	  {9, Name::Mmap},
	{10, Name::Mprotect}, {25, Name::Mremap},  {56, Name::Clone},	  {57, Name::Clone},
	{58, Name::Clone},    {257, Name::Openat}, {329, Name::Mprotect}, {435, Name::Clone}};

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

void set_system_call_result(user_regs_struct &registers, int64_t result)
{
	registers.rax = result;
}

uint64_t breakpoint_address(const user_regs_struct &registers)
{
	return registers.rip - sizeof(BREAKPOINT);
}

} // namespace nee::arch
