/* SPDX-License-Identifier: GPL-2.0 */
/* Writes the few forms of instruction that stubs are made of. Operands are 64 bits wide. */
#ifndef PERF_NEE_ARCH_X86_64_STUBS_EMITTER_HPP
#define PERF_NEE_ARCH_X86_64_STUBS_EMITTER_HPP

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace nee::arch {

// As instructions encode them.
enum : uint8_t {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8
};

// The low four bits of a jcc or a setcc.
enum class Condition : uint8_t {
	Below = 2,
	AboveOrEqual,
	Equal,
	NotEqual,
	BelowOrEqual,
	Above,
	Less = 12,
	GreaterOrEqual,
	LessOrEqual,
	Greater,
	Always
};

struct Memory {
	uint8_t base;
	int32_t offset = 0;
};

// The distance is from its end.
inline std::string short_jump(int8_t distance)
{
	return {char(0xeb), char(distance)};
}

class Emitter {
public:
	// Forward jumps that have the same target.
	using Label = std::vector<size_t>;

	explicit Emitter(uint64_t start) : start_(start) {}

	// For a rare path. It goes after the last instruction, which must not fall through, so that
	// the usual path need not jump over it.
	void set_aside(std::function<void()> emit) { aside_.push_back(std::move(emit)); }
	const std::string &finish();
	uint64_t here() const { return start_ + code_.size(); }

	void bytes(std::initializer_list<uint8_t> bytes)
	{
		code_.append(bytes.begin(), bytes.end());
	}
	void bytes(std::string_view bytes) { code_ += bytes; }
	void word(uint32_t value);

	void push(uint8_t from);
	void pop(uint8_t to);
	// None of these changes the flags.
	void set(uint8_t to, uint64_t value);
	void move(uint8_t to, uint8_t from) { between(0x8b, to, from); }
	void load(uint8_t to, Memory from) { with_memory(0x8b, to, from); }
	void store(Memory to, uint8_t from) { with_memory(0x89, from, to); }
	void store32(Memory to, uint8_t from) { with_memory(0x89, from, to, false); }
	void address_of(uint8_t to, Memory place) { with_memory(0x8d, to, place); }

	// An opcode of one byte, or 0x0f and one byte; `reg` is a register or an opcode's
	// extension.
	void between(uint16_t opcode, uint8_t reg, uint8_t other, bool wide = true);
	void with_memory(uint16_t opcode, uint8_t reg, Memory place, bool wide = true);

	void call(uint64_t target) { relative(0xe8, target); }
	void jump(uint64_t target) { relative(0xe9, target); }
	void leave_function() { bytes({0xc3}); }
	void jump(Label &label, Condition = Condition::Always);
	void bind(Label &label);

private:
	void start(uint16_t opcode, uint8_t reg, uint8_t other, bool wide);
	void relative(uint8_t opcode, uint64_t target);

	uint64_t start_;
	std::string code_;
	std::vector<std::function<void()>> aside_;
};

} // namespace nee::arch

#endif
