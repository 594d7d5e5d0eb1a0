// SPDX-License-Identifier: GPL-2.0
// Stands in for instructions.cpp and decoder.cpp in a perf that is built without Capstone.
#include "nee/arch/x86_64/decoder.hpp"
#include "nee/arch/x86_64/instructions.hpp"

namespace nee {

Status check_disassembler()
{
	return fail("this perf was built without Capstone, so it cannot decode instructions");
}

Result<Instruction> instruction_holding(std::string_view, uint64_t, uint64_t)
{
	return check_disassembler().error();
}

Decoder::Decoder() = default;
Decoder::~Decoder() = default;

std::optional<Step> Decoder::decode(std::string_view, uint64_t)
{
	return std::nullopt;
}

} // namespace nee
