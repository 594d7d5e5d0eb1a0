/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A small abstract interpreter. It follows constants, the depth of the stack and bounded indexes
 * through the registers, which is enough to recognise an epilogue and a jump table.
 */
#ifndef PERF_NEE_ARCH_X86_64_KNOWN_REGISTERS_HPP
#define PERF_NEE_ARCH_X86_64_KNOWN_REGISTERS_HPP

#include <array>
#include <optional>

#include "nee/arch/x86_64/decoder.hpp"

namespace nee {

// A jump goes to `origin` plus one of the signed entries.
struct JumpTable {
	uint64_t address = 0;
	uint64_t origin = 0;
	uint32_t entries = 0; // zero if no comparison bounds the index
	uint8_t width = 0;
};

// What the registers hold along one path through a function. One path is enough:
// a compiler gives the stack's depth, and a table's address, the same value on all.
class KnownRegisters {
public:
	static KnownRegisters at_entry();

	void apply(const Step &step);
	// Learns from the direction that a conditional jump took.
	void assume(const Step &branch, bool taken);

	// How far the stack pointer is below its value at the entry.
	std::optional<int64_t> depth() const;
	// The table that an indirect jump's operand was read from.
	std::optional<JumpTable> table_of(const Place &target) const;

private:
	struct Value {
		enum class Kind : uint8_t {
			Unknown,
			Constant,
			Stack, // `number` bytes above the stack pointer at the entry
			Below, // less than `number`
			Entry  // of the table at `table`, plus `number`
		};

		Kind kind{Kind::Unknown};
		uint8_t width = 0;
		uint32_t entries = 0;
		uint64_t number = 0;
		uint64_t table = 0;
	};

	static Value sum(Value left, Value right);
	Value address_of(const Place &memory) const;
	Value entry_at(const Place &memory) const;
	Value value_of(const Place &place) const;
	Value result_of(const Step &step) const;

	// The last, for NO_REGISTER, stays unknown.
	std::array<Value, REGISTER_COUNT + 1> values_;
	uint8_t compared_ = NO_REGISTER;
	uint64_t compared_with_ = 0;
};

} // namespace nee

#endif
