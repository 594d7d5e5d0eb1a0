/* SPDX-License-Identifier: GPL-2.0 */
// Finds system calls by their instructions, since the dynamic linker's have no symbols.
#ifndef PERF_NEE_IMAGE_FLOW_SYSTEM_CALL_SITES_HPP
#define PERF_NEE_IMAGE_FLOW_SYSTEM_CALL_SITES_HPP

#include <set>

#include "nee/image/elf.hpp"

namespace nee {

// At linked addresses.
struct SystemCallSite {
	long number = 0;
	uint64_t function = 0; // the start of the one that holds it; zero if none is known
	uint64_t before = 0;   // the instruction that puts the number in place
	uint64_t after = 0;
};

// Those that are given one of these numbers as a constant, other than in Go.
std::vector<SystemCallSite> find_system_calls(const ElfImage &elf, const std::set<long> &numbers);

// The C library's syscall(), which takes the number as its first argument; or zero.
uint64_t find_syscall_function(const ElfImage &elf);

// The instructions by which Go's syscall package calls the assembly that makes each system call of
// a program's own. That assembly has none with room for a jump. Empty if this Go has no such thing.
std::vector<Range> find_go_system_calls(const ElfImage &elf);

} // namespace nee

#endif
