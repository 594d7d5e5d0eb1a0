/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_SYSTEM_CALLS_HPP
#define PERF_NEE_ARCH_X86_64_SYSTEM_CALLS_HPP

#include <array>
#include <cstdint>
#include <optional>
#include <sys/user.h>

namespace nee::arch {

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
		Clone // or clone3, fork or vfork
	};

	Name name{};
	std::array<uint64_t, 6> arguments;
	std::optional<int64_t> result; // unset on the way in; a negative errno for a failure
};

SystemCall::Name system_call_name(uint64_t number);
// Unset if the thread entered the kernel in another way, such as an interrupt.
std::optional<SystemCall> system_call_in(const user_regs_struct &registers);
void set_system_call_result(user_regs_struct &registers, int64_t result);

// The breakpoint instruction, which is one byte long.
constexpr char BREAKPOINT = '\xcc';
// Where the breakpoint is, if one is what has stopped the thread.
uint64_t breakpoint_address(const user_regs_struct &registers);

} // namespace nee::arch

#endif
