/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Decodes one instruction into a Step, which says only what it does to the flow of control and to
 * the general registers. It wraps Capstone, and fills in the instructions that Capstone 4 lacks.
 */
#ifndef PERF_NEE_ARCH_X86_64_DECODER_HPP
#define PERF_NEE_ARCH_X86_64_DECODER_HPP

#include <cstdint>
#include <optional>
#include <string_view>

#include "nee/arch/x86_64/registers.hpp"

struct cs_insn;

namespace nee {

// General registers are numbered as in asm/perf_regs.h.
constexpr uint8_t REGISTER_COUNT = arch::REGISTER_SLOTS;
constexpr uint8_t NO_REGISTER = REGISTER_COUNT;

// One operand of an instruction.
struct Place {
	enum class Kind : uint8_t {
		Other,
		Register,
		Constant,
		Memory // at base + index * scale + value; one relative to %rip has only a value
	};

	Kind kind{Kind::Other};
	uint8_t size = 0;
	uint8_t base = NO_REGISTER;
	uint8_t index = NO_REGISTER;
	uint8_t scale = 1;
	uint64_t value = 0;

	bool is_fixed_memory() const
	{
		return kind == Kind::Memory && base == NO_REGISTER && index == NO_REGISTER;
	}
};

// What an instruction does to the flow of control, and to the registers.
struct Step {
	enum class Kind : uint8_t {
		Other,
		Padding,
		Move,
		LoadAddress,
		Add,
		Subtract,
		Compare,
		Push,
		Pop,
		Leave,
		SystemCall,
		Call,
		Breakpoint,
		Jump,
		Branch,
		Return,
		Trap,
		Implausible // no user program has it, so it is probably data
	};

	// Conditions are the low four bits of a jcc's opcode, or this.
	static constexpr uint8_t NOT_ON_FLAGS = 16;

	uint64_t address = 0;
	uint8_t size = 0;
	Kind kind{Kind::Other};
	uint8_t condition = NOT_ON_FLAGS;
	uint32_t written = 0; // a bit for each register
	Place first;	      // the destination, or where it jumps
	Place second;

	uint64_t end() const { return address + size; }
	bool is_direct() const { return first.kind == Place::Kind::Constant; }
};

class Decoder {
public:
	Decoder();
	Decoder(const Decoder &) = delete;
	Decoder &operator=(const Decoder &) = delete;
	~Decoder();

	// The instruction that starts `code`, which lies at `address`.
	std::optional<Step> decode(std::string_view code, uint64_t address);

private:
	bool disassemble(std::string_view code, uint64_t address);
	size_t size_by_form(std::string_view code);

	size_t handle_ = 0;
	cs_insn *decoded_ = nullptr;
};

} // namespace nee

#endif
