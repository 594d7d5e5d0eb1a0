// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/known_registers.hpp"

#include <asm/perf_regs.h>
#include <utility>

namespace nee {
namespace {

constexpr uint8_t SP = PERF_REG_X86_SP;
constexpr uint8_t BELOW = 2, NOT_BELOW = 3, NOT_ABOVE = 6, ABOVE = 7;

} // namespace

KnownRegisters KnownRegisters::at_entry()
{
	KnownRegisters registers;
	registers.values_[SP].kind = Value::Kind::Stack;
	return registers;
}

KnownRegisters::Value KnownRegisters::sum(Value left, Value right)
{
	if (left.kind == Value::Kind::Constant)
		std::swap(left, right);
	if (right.kind != Value::Kind::Constant || left.kind == Value::Kind::Below)
		return {};
	left.number += right.number;
	return left;
}

KnownRegisters::Value KnownRegisters::address_of(const Place &memory) const
{
	if (memory.kind != Place::Kind::Memory || memory.scale != 1)
		return {};
	Value address{Value::Kind::Constant, 0, 0, memory.value};
	for (const uint8_t part : {memory.base, memory.index}) {
		if (part != NO_REGISTER)
			address = sum(address, values_[part]);
	}
	return address;
}

KnownRegisters::Value KnownRegisters::entry_at(const Place &memory) const
{
	Value base = values_[memory.base], index = values_[memory.index];
	if (memory.base == NO_REGISTER)
		base.kind = Value::Kind::Constant;
	// Unoptimized code scales the index first, and then either can be the table.
	if (memory.scale == 1 && base.kind != Value::Kind::Constant)
		std::swap(base, index);
	if (base.kind != Value::Kind::Constant || memory.index == NO_REGISTER || memory.size < 4 ||
	    memory.size > 8 || (memory.scale != 1 && memory.scale != memory.size))
		return {};
	const bool bounded = index.kind == Value::Kind::Below && memory.scale != 1;
	return {Value::Kind::Entry, memory.size, bounded ? uint32_t(index.number) : 0, 0,
		base.number + memory.value};
}

KnownRegisters::Value KnownRegisters::value_of(const Place &place) const
{
	if (place.kind == Place::Kind::Constant)
		return {Value::Kind::Constant, 0, 0, place.value};
	if (place.kind == Place::Kind::Register)
		return values_[place.base];
	return place.kind == Place::Kind::Memory ? entry_at(place) : Value();
}

KnownRegisters::Value KnownRegisters::result_of(const Step &step) const
{
	switch (step.kind) {
	case Step::Kind::Move:
		return value_of(step.second);
	case Step::Kind::LoadAddress:
		return address_of(step.second);
	case Step::Kind::Add:
		return sum(value_of(step.first), value_of(step.second));
	case Step::Kind::Subtract:
		if (step.second.kind != Place::Kind::Constant)
			return {};
		return sum(value_of(step.first), {Value::Kind::Constant, 0, 0, -step.second.value});
	default:
		return {};
	}
}

void KnownRegisters::apply(const Step &step)
{
	const bool to_register = step.first.kind == Place::Kind::Register;
	const Value result = step.first.size >= 4 ? result_of(step) : Value();
	Value stack = values_[step.kind == Step::Kind::Leave ? uint8_t(PERF_REG_X86_BP) : SP];

	for (uint8_t number = 0; number < REGISTER_COUNT; number++) {
		if (step.written >> number & 1)
			values_[number] = {};
	}
	if (to_register && result.kind != Value::Kind::Unknown)
		values_[step.first.base] = result;

	switch (step.kind) {
	case Step::Kind::Push:
		stack.number -= sizeof(uint64_t);
		values_[SP] = stack;
		break;
	case Step::Kind::Pop:
	case Step::Kind::Leave:
		stack.number += sizeof(uint64_t);
		values_[SP] = step.first.base == SP && to_register ? Value() : stack;
		break;
	case Step::Kind::Call:
		// A register that the callee may change is not read again, save for its result.
		values_[PERF_REG_X86_AX] = {};
		values_[SP] = stack;
		break;
	default:
		break;
	}

	if (step.kind == Step::Kind::Compare && to_register &&
	    step.second.kind == Place::Kind::Constant) {
		compared_ = step.first.base;
		compared_with_ = step.second.value;
	} else if ((step.kind != Step::Kind::Move && step.kind != Step::Kind::LoadAddress) ||
		   step.written >> compared_ & 1) {
		compared_ = NO_REGISTER;
	}
}

void KnownRegisters::assume(const Step &branch, bool taken)
{
	const uint8_t compared = std::exchange(compared_, NO_REGISTER);
	const bool at_most = branch.condition == (taken ? NOT_ABOVE : ABOVE);
	if (compared != NO_REGISTER && compared != SP && compared_with_ < UINT32_MAX &&
	    (at_most || branch.condition == (taken ? BELOW : NOT_BELOW)))
		values_[compared] = {Value::Kind::Below, 0, 0, compared_with_ + at_most};
}

std::optional<int64_t> KnownRegisters::depth() const
{
	if (values_[SP].kind != Value::Kind::Stack)
		return std::nullopt;
	return -values_[SP].number;
}

std::optional<JumpTable> KnownRegisters::table_of(const Place &target) const
{
	const auto value = value_of(target);
	if (value.kind != Value::Kind::Entry)
		return std::nullopt;
	return JumpTable{value.table, value.number, value.entries, value.width};
}

} // namespace nee
