/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_PAYLOADS_RESTART_CODE_HPP
#define PERF_NEE_ARCH_X86_64_PAYLOADS_RESTART_CODE_HPP

#include <cstdint>
#include <string>

namespace nee::arch {

// Bytes to write at an address of a process.
struct PlacedCode {
	uint64_t address = 0;
	std::string bytes;
};

// Code to write over the entry point of a program that has not run yet. It calls execve() with
// these arguments. If that fails, it has the kernel discard the pages that it was written to,
// which brings back the file's own bytes, and the program starts as if nothing had happened.
PlacedCode restart_code(uint64_t entry, uint64_t path, uint64_t argv, uint64_t envp);

} // namespace nee::arch

#endif
