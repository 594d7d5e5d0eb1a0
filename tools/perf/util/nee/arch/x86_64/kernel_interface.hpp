/* SPDX-License-Identifier: GPL-2.0 */
/* What the kernel's probes and system calls look like on this CPU. */
#ifndef PERF_NEE_ARCH_X86_64_KERNEL_INTERFACE_HPP
#define PERF_NEE_ARCH_X86_64_KERNEL_INTERFACE_HPP

#include <cpuid.h>
#include <cstddef>
#include <string_view>

namespace nee::arch {

// perf builds with a short list of system calls that hides the C library's.
constexpr long BPF_SYSTEM_CALL = 321;

// Newer kernels turn a uprobe on a five-byte nop into a call.
constexpr char CALL_OPCODE = '\xe8';
constexpr size_t CALL_BYTES = 5;

// Whether perf_callchain_user() takes a uprobe on this code for a function's entry.
inline bool kernel_sees_entry(std::string_view code)
{
	constexpr std::string_view PUSH_RBP = "\x55", ENDBR64 = "\xf3\x0f\x1e\xfa";
	return code.substr(0, PUSH_RBP.size()) == PUSH_RBP ||
	       code.substr(0, ENDBR64.size()) == ENDBR64;
}

inline bool cpu_has_sgx()
{
	unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_SGX);
}

} // namespace nee::arch

#endif
