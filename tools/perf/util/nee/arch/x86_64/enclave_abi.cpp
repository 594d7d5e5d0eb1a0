// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/enclave_abi.hpp"

#include <cstring>

#include "nee/arch/x86_64/decoder.hpp"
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

void find_addresses(std::string_view code, uint64_t address, EnclaveGate &gate)
{
	Decoder decoder{};

	for (uint64_t at = 0; const auto step = decoder.decode(code.substr(at), address + at);) {
		at += step->size;
		const bool is_known =
			step->kind == Step::Kind::LoadAddress && step->second.is_fixed_memory();

		if (step->written & 1U << PERF_REG_X86_CX)
			gate.exit_pointer = is_known ? step->second.value : 0;
		if (step->written & 1U << PERF_REG_X86_DX)
			gate.side_exit = is_known ? step->second.value : 0;
	}
}

} // namespace

bool is_at_enclave_exit(const uint64_t *regs)
{
	return regs && regs[PERF_REG_X86_AX] == ERESUME &&
	       regs[PERF_REG_X86_CX] == regs[PERF_REG_X86_IP] &&
	       regs[PERF_REG_X86_BX] % PAGE_BYTES == 0;
}

// The code at an exit pointer may run for a few instructions with the same registers.
bool is_precise_enclave_exit(const uint64_t *regs)
{
	return regs && regs[PERF_REG_X86_AX] == ERESUME &&
	       regs[PERF_REG_X86_IP] - regs[PERF_REG_X86_CX] >= PAGE_BYTES &&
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
	find_addresses(code.substr(0, enclu->offset), address, gate);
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

bool seems_to_choose_eenter(std::string_view code)
{
	using namespace std::string_view_literals;
	constexpr size_t REACH = 64;

	code.remove_prefix(code.size() - std::min(code.size(), REACH));
	// The moves of 2 to EAX and to RAX.
	return contains(code, "\xb8\x02\0\0\0"sv) || contains(code, "\x48\xc7\xc0\x02\0\0\0"sv);
}

bool are_user_flags(uint64_t word)
{
	// The status flags, and TF, DF, NT, RF, AC and ID.
	constexpr uint64_t FREE = 0x254dd5, INTERRUPTS = 0x200;

	return (word & ~FREE) == (INTERRUPTS | FLAG_ALWAYS_SET);
}

// GPRSGX has the stack pointer 12 words before the flags, and a sigcontext 2.
std::vector<uint64_t> saved_stack_pointers(std::string_view stack)
{
	std::vector<uint64_t> words(stack.size() / sizeof(uint64_t)), pointers;

	if (!words.empty())
		memcpy(words.data(), stack.data(), words.size() * sizeof(uint64_t));
	for (size_t at = std::size(SavedRegisters().general); at < words.size(); at++) {
		if (are_user_flags(words[at]))
			pointers.insert(pointers.end(), {words[at - 2], words[at - 12]});
	}
	return pointers;
}

std::optional<RegisterValues> registers_in_sigcontext(std::string_view bytes)
{
	constexpr uint8_t ORDER[] = {PERF_REG_X86_R8,  PERF_REG_X86_R9,	 PERF_REG_X86_R10,
				     PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13,
				     PERF_REG_X86_R14, PERF_REG_X86_R15, PERF_REG_X86_DI,
				     PERF_REG_X86_SI,  PERF_REG_X86_BP,	 PERF_REG_X86_BX,
				     PERF_REG_X86_DX,  PERF_REG_X86_AX,	 PERF_REG_X86_CX,
				     PERF_REG_X86_SP,  PERF_REG_X86_IP,	 PERF_REG_X86_FLAGS};
	RegisterValues values{};

	if (bytes.size() < std::size(ORDER) * sizeof(uint64_t))
		return std::nullopt;
	for (size_t at = 0; at < std::size(ORDER); at++)
		memcpy(&values[ORDER[at]], &bytes[at * sizeof(uint64_t)], sizeof(uint64_t));
	return are_user_flags(values[FLAGS_REGISTER]) ? std::optional(values) : std::nullopt;
}

bool EnclaveSaveArea::is_plausible() const
{
	return host_sp && (flags & FLAG_ALWAYS_SET);
}

RegisterValues SavedRegisters::registers() const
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
