/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_INSTRUCTIONS_HPP
#define PERF_NEE_ARCH_X86_64_INSTRUCTIONS_HPP

#include <cstdint>
#include <string>
#include <string_view>

#include "nee/base/result.hpp"

namespace nee {

constexpr uint64_t MAX_INSTRUCTION_BYTES = 15;

struct Instruction {
	uint64_t offset;
	uint64_t size;
	std::string text;
};

// Fails in a perf that was built without Capstone.
Status check_disassembler();

// Decodes from the start of `code`, which lies at `address`, to the instruction
// that holds the byte at `offset`. Fails at bytes that are no known instruction.
Result<Instruction> instruction_holding(std::string_view code, uint64_t address, uint64_t offset);

} // namespace nee

#endif
