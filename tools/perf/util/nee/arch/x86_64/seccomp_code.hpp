/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_SECCOMP_CODE_HPP
#define PERF_NEE_ARCH_X86_64_SECCOMP_CODE_HPP

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace nee::arch {

// glibc's syscall() moves each argument to the register before it.
constexpr std::string_view SYSCALL_FUNCTION_START =
	"\x48\x89\xf8\x48\x89\xf7\x48\x89\xd6\x48\x89\xca";

// Returns the bytes read.
using TextReader = std::function<size_t(uint64_t offset, char *buffer, size_t size)>;

// How some code can call seccomp(), or prctl() to turn seccomp on or the TSC off.
enum class SeccompUse {
	None,	   // or only through another file
	ByWrapper, // through a function of its own that is like the C library's syscall() or
		   // prctl()
	Bare
};

// Finds each constant that may be for such a call, and follows it for a few instructions, into
// the functions that it is passed to.
SeccompUse seccomp_use_in(const TextReader &read, uint64_t size);

} // namespace nee::arch

#endif
