// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/enclu.hpp"

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr std::string_view ENCLU = "\x0f\x01\xd7";
// How far a symbol that has no size is taken to reach.
constexpr uint64_t LABEL_REACH = 4096;
constexpr unsigned MAX_LOOK_BACK = 8;

std::optional<uint64_t> function_holding(const ElfImage &elf, uint64_t address)
{
	std::optional<uint64_t> start;

	for (const Symbol &symbol : elf.symbols()) {
		if (symbol.kind != Symbol::Kind::Data && symbol.address < address &&
		    address - symbol.address < (symbol.size ? symbol.size : LABEL_REACH))
			start = std::max(start.value_or(0), symbol.address);
	}
	return start;
}

// What follows one of these is reached from elsewhere, as an exit pointer is.
bool ends_path(const Instruction &instruction)
{
	for (const char *name : {"ret", "jmp", "enclu", "ud2", "hlt", "int3", "nop", "endbr"}) {
		if (starts_with(instruction.text, name))
			return true;
	}
	return false;
}

bool sets_leaf(const Instruction &instruction)
{
	return ends_with(instruction.text, " %eax") || ends_with(instruction.text, " %rax");
}

std::optional<EnclaveGate> gate_at(const ElfImage &elf, uint64_t address)
{
	const std::optional<uint64_t> start = function_holding(elf, address);
	if (!start)
		return std::nullopt;

	const std::string_view code = elf.bytes_at({*start, address + ENCLU.size()});
	const Result<Instruction> enclu = instruction_holding(code, *start, address - *start);
	if (!enclu || enclu->text != "enclu")
		return std::nullopt;

	const Result<Instruction> before = instruction_holding(code, *start, enclu->offset - 1);
	if (!before || ends_path(*before))
		return std::nullopt;

	EnclaveGate gate{*start + before->offset, address + ENCLU.size(), false};
	Result<Instruction> earlier = before;
	for (unsigned count = 0; count < MAX_LOOK_BACK && earlier && earlier->offset &&
				 !sets_leaf(*earlier) && !ends_path(*earlier);
	     count++)
		earlier = instruction_holding(code, *start, earlier->offset - 1);

	const bool constant = earlier && sets_leaf(*earlier) && starts_with(earlier->text, "mov") &&
			      contains(earlier->text, " $");
	if (constant && !contains(earlier->text, " $2, "))
		return std::nullopt;
	// A site sees RAX as it was before its own instruction.
	gate.always_enters = sets_leaf(*before);
	return constant || !gate.always_enters ? std::optional(gate) : std::nullopt;
}

} // namespace

std::vector<EnclaveGate> find_enclave_gates(const ElfImage &elf)
{
	std::vector<EnclaveGate> gates;

	for (const Range &range : elf.code_ranges()) {
		const std::string_view code = elf.bytes_at(range);

		for (size_t at = 0; (at = code.find(ENCLU, at)) != code.npos; at++) {
			if (const auto gate = gate_at(elf, range.start + at))
				gates.push_back(*gate);
		}
	}
	return gates;
}

} // namespace nee
