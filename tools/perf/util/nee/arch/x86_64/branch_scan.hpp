/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds branches by their opcodes without decoding, which is a hundred times faster. Every
 * real branch is found, and so are bytes inside other instructions that look like one.
 */
#ifndef PERF_NEE_ARCH_X86_64_BRANCH_SCAN_HPP
#define PERF_NEE_ARCH_X86_64_BRANCH_SCAN_HPP

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace nee {

// False if no jump in `code`, which lies at `address`, can go straight to `target`.
bool may_jump_to(std::string_view code, uint64_t address, uint64_t target);
// False if a function's `code` cannot come back to its first byte through a jump table.
bool may_dispatch_to_entry(std::string_view code);

// Whether `code` starts with an AVX instruction whose opcode byte is that of a branch or a nop.
// The uprobes of Linux 6.12 and the like emulate it as one, and so never run it.
bool is_mistaken_for_branch(std::string_view code);

struct FarBranch {
	uint64_t end; // of the instruction, and so a call's return address
	uint64_t target;
	bool call;
};

// The calls and jumps with a 32-bit displacement that go to one of the sorted `targets`.
std::vector<FarBranch> far_branches_to(std::string_view code, uint64_t address,
				       const std::vector<uint64_t> &targets);

// Where the instruction that starts `code` goes, if it is a jump with an 8-bit displacement.
std::optional<uint64_t> short_jump_target(std::string_view code, uint64_t address);

struct FarReferences {
	std::vector<uint64_t> branches;	 // the targets of calls and jumps
	std::vector<uint64_t> addresses; // what lea takes, relative to %rip
};

// An instruction that starts in the last so many bytes of some code may not be found in it.
constexpr size_t FAR_REFERENCE_BYTES = 6;

// Adds all that `code` refers to with a 32-bit displacement in those ways.
void find_far_references(std::string_view code, uint64_t address, FarReferences &found);

} // namespace nee

#endif
