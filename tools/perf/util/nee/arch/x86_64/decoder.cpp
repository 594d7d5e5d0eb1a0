// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/decoder.hpp"

#include <array>
#include <asm/perf_regs.h>
#include <capstone/capstone.h>
#include <string>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint8_t EVEX = 0x62, VEX3 = 0xc4, VEX2 = 0xc5, LOCK = 0xf0;
#if CS_API_MAJOR < 5
constexpr x86_insn X86_INS_UD1 = X86_INS_UD2B;
#endif

uint8_t number_of(unsigned name)
{
	static const auto NUMBERS = [] {
		// In the order of asm/perf_regs.h.
		constexpr x86_reg FAMILIES[][5] = {
			{X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
			{X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
			{X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
			{X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
			{X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
			{X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
			{X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
			{X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL}};
		std::array<uint8_t, X86_REG_ENDING> numbers;
		numbers.fill(NO_REGISTER);
		for (size_t index = 0; index < std::size(FAMILIES); index++) {
			for (const x86_reg part : FAMILIES[index])
				numbers[part] = index;
			for (const x86_reg r8 : {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B})
				numbers[r8 + index] = PERF_REG_X86_R8 + index;
		}
		numbers[X86_REG_INVALID] = NO_REGISTER;
		return numbers;
	}();
	return name < NUMBERS.size() ? NUMBERS[name] : NO_REGISTER;
}

Place place_of(const cs_insn &instruction, const cs_x86_op &operand)
{
	Place place{};
	place.size = operand.size;
	if (operand.type == X86_OP_IMM) {
		place.kind = Place::Kind::Constant;
		place.value = operand.imm;
	} else if (operand.type == X86_OP_REG && number_of(operand.reg) != NO_REGISTER) {
		place.kind = Place::Kind::Register;
		place.base = number_of(operand.reg);
	} else if (operand.type == X86_OP_MEM && operand.mem.segment != X86_REG_FS &&
		   operand.mem.segment != X86_REG_GS && !instruction.detail->x86.prefix[3]) {
		place.kind = Place::Kind::Memory;
		place.base = number_of(operand.mem.base);
		place.index = number_of(operand.mem.index);
		place.scale = operand.mem.scale;
		place.value = operand.mem.disp;
		if (operand.mem.base == X86_REG_RIP)
			place.value += instruction.address + instruction.size;
	}
	return place;
}

Step::Kind kind_of(csh handle, const cs_insn &instruction)
{
	switch (instruction.id) {
	case X86_INS_NOP:
	case X86_INS_ENDBR64:
		return Step::Kind::Padding;
	case X86_INS_MOV:
	case X86_INS_MOVABS:
	case X86_INS_MOVZX:
	case X86_INS_MOVSXD:
	case X86_INS_CDQE:
		return Step::Kind::Move;
	case X86_INS_LEA:
		return Step::Kind::LoadAddress;
	case X86_INS_ADD:
		// What zeroes decode to.
		return instruction.bytes[0] || instruction.bytes[1] ? Step::Kind::Add
								    : Step::Kind::Implausible;
	case X86_INS_SUB:
		return Step::Kind::Subtract;
	case X86_INS_CMP:
		return Step::Kind::Compare;
	case X86_INS_PUSH:
	case X86_INS_PUSHFQ:
		return Step::Kind::Push;
	case X86_INS_POP:
	case X86_INS_POPFQ:
		return Step::Kind::Pop;
	case X86_INS_LEAVE:
		return Step::Kind::Leave;
	case X86_INS_SYSCALL:
		return Step::Kind::SystemCall;
	case X86_INS_CALL:
		return Step::Kind::Call;
	case X86_INS_INT3:
		return Step::Kind::Breakpoint;
	case X86_INS_JMP:
		return Step::Kind::Jump;
	case X86_INS_LOOP:
	case X86_INS_LOOPE:
	case X86_INS_LOOPNE:
	case X86_INS_XBEGIN:
		return Step::Kind::Branch;
	case X86_INS_RET:
		return Step::Kind::Return;
	case X86_INS_HLT:
	case X86_INS_UD0:
	case X86_INS_UD1:
	case X86_INS_UD2:
		return Step::Kind::Trap;
	case X86_INS_IN:
	case X86_INS_INSB:
	case X86_INS_INSD:
	case X86_INS_OUT:
	case X86_INS_OUTSB:
	case X86_INS_OUTSD:
	case X86_INS_CLI:
	case X86_INS_STI:
	case X86_INS_LCALL:
	case X86_INS_LJMP:
	case X86_INS_RETF:
	case X86_INS_RETFQ:
	case X86_INS_IRETD:
	case X86_INS_IRETQ:
		return Step::Kind::Implausible;
	default:
		return cs_insn_group(handle, &instruction, CS_GRP_JUMP) ? Step::Kind::Branch
									: Step::Kind::Other;
	}
}

uint8_t condition_of(const cs_x86 &detail)
{
	if ((detail.opcode[0] & 0xf0) == 0x70)
		return detail.opcode[0] & 0xf;
	return detail.opcode[0] == 0x0f ? detail.opcode[1] & 0xf : Step::NOT_ON_FLAGS;
}

} // namespace

Decoder::Decoder()
{
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle_))
		return;
	cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
	decoded_ = cs_malloc(handle_);
}

Decoder::~Decoder()
{
	if (decoded_)
		cs_free(decoded_, 1);
	cs_close(&handle_);
}

bool Decoder::disassemble(std::string_view code, uint64_t address)
{
	const auto *bytes = reinterpret_cast<const uint8_t *>(code.data());
	size_t size = code.size();
	return decoded_ && cs_disasm_iter(handle_, &bytes, &size, &address, decoded_);
}

// Capstone 4 lacks much of AVX-512, and the shadow stack and protection key
// instructions. None of them branches, so their size is enough: that of a mov
// with the same ModRM byte. Returns zero for anything else.
size_t Decoder::size_by_form(std::string_view code)
{
	if (code.size() < 3)
		return 0;
	if (starts_with(code, "\x0f\x01\xee") || starts_with(code, "\x0f\x01\xef"))
		return 3;
	if (code[0] == '\xf3') {
		const size_t escape = (code[1] & 0xf0) == 0x40 ? 2 : 1;
		const std::string_view rest = code.substr(escape);
		const bool known = starts_with(rest, "\x0f\x1e") || starts_with(rest, "\x0f\xae");
		return known && rest.size() > 2 && uint8_t(rest[2]) >= 0xc0 ? escape + 3 : 0;
	}

	const uint8_t lead = code[0];
	const size_t opcode = lead == EVEX ? 4 : lead == VEX3 ? 3 : 2;
	const unsigned map = lead == VEX2 ? 1 : code[1] & (lead == EVEX ? 0x0f : 0x1f);
	if ((lead != EVEX && lead != VEX3 && lead != VEX2) || !map || map > 6 ||
	    code.size() <= opcode || (lead == EVEX && !(code[2] & 4)) ||
	    !disassemble("\x8b" + std::string(code.substr(opcode + 1, MAX_INSTRUCTION_BYTES)), 0))
		return 0;
	const bool immediate = map == 3 || (map == 1 && contains("\x70\x71\x72\x73\xc2\xc4\xc5\xc6",
								 code.substr(opcode, 1)));
	const size_t size = opcode + decoded_->size + immediate;
	return size <= code.size() ? size : 0;
}

std::optional<Step> Decoder::decode(std::string_view code, uint64_t address)
{
	Step step{};
	step.address = address;
	// glibc jumps over this prefix while it has one thread, so it counts as an instruction.
	if (!code.empty() && uint8_t(code[0]) == LOCK) {
		step.size = 1;
		return step;
	}
	// Capstone 4 also gets the size of some EVEX instructions wrong.
	if (code.empty() || code[0] == EVEX || !disassemble(code, address)) {
		step.size = size_by_form(code);
		return step.size ? std::optional(step) : std::nullopt;
	}

	const cs_x86 &detail = decoded_->detail->x86;
	step.size = decoded_->size;
	step.kind = kind_of(handle_, *decoded_);
	if (step.kind == Step::Kind::Branch)
		step.condition = condition_of(detail);
	if (detail.op_count > 0)
		step.first = place_of(*decoded_, detail.operands[0]);
	if (detail.op_count > 1)
		step.second = place_of(*decoded_, detail.operands[1]);
	if (decoded_->id == X86_INS_CDQE)
		step.first = step.second = {Place::Kind::Register, 8, PERF_REG_X86_AX};

	cs_regs read, written;
	uint8_t reads = 0, writes = 0;
	cs_regs_access(handle_, decoded_, read, &reads, written, &writes);
	for (uint8_t index = 0; index < writes; index++)
		step.written |= 1U << number_of(written[index]);
	return step;
}

} // namespace nee
