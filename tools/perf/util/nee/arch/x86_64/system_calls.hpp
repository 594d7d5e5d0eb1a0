/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_SYSTEM_CALLS_HPP
#define PERF_NEE_ARCH_X86_64_SYSTEM_CALLS_HPP

#include <cstdint>

namespace nee {

// x86-64's numbers; perf builds with a short list that hides the C library's.
enum SystemCall : uint64_t {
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

} // namespace nee

#endif
