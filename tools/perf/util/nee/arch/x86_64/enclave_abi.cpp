// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/enclave_abi.hpp"

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/system.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint64_t ERESUME = 3;
constexpr uint64_t FLAG_ALWAYS_SET = 2;
// How many instructions before an ENCLU are searched for the one that chooses its leaf.
constexpr unsigned MAX_LOOK_BACK = 8;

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

} // namespace

bool is_at_enclave_exit(const uint64_t *regs)
{
	return regs && regs[PERF_REG_X86_AX] == ERESUME &&
	       regs[PERF_REG_X86_CX] == regs[PERF_REG_X86_IP] &&
	       regs[PERF_REG_X86_BX] % PAGE_BYTES == 0;
}

namespace arch {

std::optional<EnclaveGate> enclave_gate_ending(std::string_view code, uint64_t address)
{
	if (code.size() < ENCLU.size())
		return std::nullopt;
	const Result<Instruction> enclu =
		instruction_holding(code, address, code.size() - ENCLU.size());
	if (!enclu || enclu->text != "enclu")
		return std::nullopt;

	const Result<Instruction> before = instruction_holding(code, address, enclu->offset - 1);
	if (!before || ends_path(*before))
		return std::nullopt;

	EnclaveGate gate{address + before->offset, address + code.size(), false};
	Result<Instruction> earlier = before;
	for (unsigned count = 0; count < MAX_LOOK_BACK && earlier && earlier->offset &&
				 !sets_leaf(*earlier) && !ends_path(*earlier);
	     count++)
		earlier = instruction_holding(code, address, earlier->offset - 1);

	const bool constant = earlier && sets_leaf(*earlier) && starts_with(earlier->text, "mov") &&
			      contains(earlier->text, " $");
	if (constant && !contains(earlier->text, " $2, "))
		return std::nullopt;
	// A site sees RAX as it was before its own instruction.
	gate.always_enters = sets_leaf(*before);
	return constant || !gate.always_enters ? std::optional(gate) : std::nullopt;
}

bool EnclaveSaveArea::is_plausible() const
{
	return host_sp && (flags & FLAG_ALWAYS_SET);
}

RegisterValues EnclaveSaveArea::registers() const
{
	RegisterValues values{};
	for (const Register &known : REGISTERS) {
		if (known.encoding != NO_NUMBER)
			values[known.number] = general[known.encoding];
	}
	values[FLAGS_REGISTER] = flags;
	values[INSTRUCTION_POINTER] = ip;
	return values;
}

} // namespace arch
} // namespace nee
