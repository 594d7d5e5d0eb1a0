/* SPDX-License-Identifier: GPL-2.0 */
/* What perf nee bench calls, and the names by which the kernel lets it hook those calls. */
#ifndef PERF_NEE_ARCH_X86_64_BENCH_TARGETS_HPP
#define PERF_NEE_ARCH_X86_64_BENCH_TARGETS_HPP

// A nop and a return. Uprobes and LWFP both emulate a nop, so neither is charged for a step.
extern "C" __attribute__((visibility("hidden"))) void nee_workload_function();

namespace nee::arch {

// perf builds with a short list of system call numbers that hides the C library's.
constexpr long READ_CALL = 0, GETPPID_CALL = 110, OPENAT_CALL = 257;

// The kernel's one function for getppid has all these names, and BTF keeps only one of them.
constexpr const char *GETPPID_NAMES[] = {"__x64_sys_getppid", "__do_sys_getppid",
					 "__ia32_sys_getppid"};

} // namespace nee::arch

#endif
