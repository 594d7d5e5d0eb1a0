/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Splits an instruction into its fields, from tables of opcodes alone. That says how long it is,
 * where it goes and whether it can be moved, in a hundredth of the time that Capstone takes.
 */
#ifndef PERF_NEE_ARCH_X86_64_ENCODING_HPP
#define PERF_NEE_ARCH_X86_64_ENCODING_HPP

#include <cstdint>
#include <optional>
#include <string_view>

namespace nee::arch {

struct Encoding {
	enum class Kind : uint8_t {
		Invalid, // or one that no user program has, so it is probably data
		Plain,
		Nop,
		Landing, // endbr64
		Breakpoint,
		Jump,
		Branch,
		Call,
		IndirectJump,
		IndirectCall,
		Return,
		Trap,
		Pinned // it works only at its own address, as a system call does
	};

	// Registers are numbered as instructions encode them, or are one of these.
	static constexpr uint8_t NONE = 16, RIP = 17;

	Kind kind{Kind::Invalid};
	uint8_t size = 0;
	uint8_t map = 0; // of opcodes: 1 after 0f, 2 after 0f 38, 3 after 0f 3a
	uint8_t opcode = 0;
	bool vector = false;  // it has a VEX, EVEX or XOP prefix
	bool wide = false;    // REX.W
	bool narrow = false;  // the operand-size prefix
	bool segment = false; // %fs or %gs
	uint8_t reg = NONE;   // from ModRM, or from the opcode's low bits
	uint8_t rm = NONE;    // ModRM's other operand, if that is a register
	bool has_memory = false;
	uint8_t base = NONE;
	uint8_t index = NONE;
	uint8_t displacement_size = 0; // the displacement comes just before the immediate
	uint8_t immediate_size = 0;    // and that comes last
	bool relative = false;	       // the immediate is the distance to a branch's target
	int32_t displacement = 0;
	int64_t immediate = 0;

	explicit operator bool() const { return kind != Kind::Invalid; }
	bool is_padding() const { return kind == Kind::Nop || kind == Kind::Breakpoint; }
	bool falls_through() const
	{
		return kind != Kind::Jump && kind != Kind::IndirectJump && kind != Kind::Return &&
		       kind != Kind::Trap;
	}
	bool is_call() const { return kind == Kind::Call || kind == Kind::IndirectCall; }
	// Whether it is a call that a push and a jump can stand for.
	bool is_simple_call() const;
	bool is_rip_relative() const { return base == RIP; }
	// For one that is `relative` or relative to %rip: what it refers to, if it lies there.
	uint64_t target(uint64_t address) const
	{
		return address + size + (relative ? immediate : displacement);
	}

	// It is relative, or has an operand that is large enough to hold an address.
	bool may_hold_address() const;
	// It divides, or uses memory other than the stack, a global or a thread-local.
	bool may_fault() const;
	// It pushes a register, or subtracts a constant from the stack pointer.
	bool builds_frame() const;
	// It does that, pushes a small constant, or moves or saves the frame or the stack pointer.
	bool shapes_frame() const;
	// It pops a register that a function must preserve, as only an epilogue does.
	bool restores_register() const;
	// It compares a register with the limit of the goroutine's stack, as Go 1.17 and later do.
	bool reads_go_stack_guard() const;
};

// The instruction that starts `code`.
Encoding encoding_of(std::string_view code);

// What an instruction does, if it only grows the stack or sets registers.
struct Effect {
	static constexpr uint32_t MEMORY = 1U << 30, VECTORS = 1U << 31;

	uint32_t pushed = 0;
	uint32_t changed = 0; // those, and a bit for each register, as in asm/perf_regs.h
};

// Nothing if it may branch, store or do anything else. It may still fault.
std::optional<Effect> effect_of(const Encoding &instruction);
// For others that go straight on, and soon: the most that they can change.
std::optional<Effect> utmost_effect_of(const Encoding &instruction);
// As effect_of(), for one that shrinks the stack or sets registers: how things stand before it,
// as against after.
std::optional<Effect> effect_before(const Encoding &instruction);

// Whether a jump is the same with this byte before it: REX or BND.
bool is_idle_prefix(uint8_t byte);

// Whether `code` starts by returning from a signal handler. Unwinders look for these bytes.
bool is_signal_return(std::string_view code);

} // namespace nee::arch

#endif
