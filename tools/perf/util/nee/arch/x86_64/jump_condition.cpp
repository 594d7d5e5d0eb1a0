// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/jump_condition.hpp"

#include <asm/perf_regs.h>

#include "nee/expr/statements.hpp"

namespace nee {
namespace {

constexpr uint64_t CARRY = 1 << 0, PARITY = 1 << 2, ZERO = 1 << 6, SIGN = 1 << 7,
		   OVERFLOW = 1 << 11;

void push(Expression &code, lwfp_op operation, uint64_t value = 0)
{
	code.push_back({operation, 0, value});
}

void apply(Expression &code, lwfp_op operation, uint64_t constant)
{
	push(code, LWFP_OP_CONST, constant);
	push(code, operation);
}

void push_any_flag(Expression &code, uint64_t flags)
{
	push(code, LWFP_OP_REG, PERF_REG_X86_FLAGS);
	apply(code, LWFP_OP_AND, flags);
	apply(code, LWFP_OP_NE, 0);
}

void push_target(Expression &code, const Place &target)
{
	if (target.kind == Place::Kind::Register)
		return push(code, LWFP_OP_REG, target.base);
	push(code, LWFP_OP_CONST, target.value);
	if (target.base != NO_REGISTER) {
		push(code, LWFP_OP_REG, target.base);
		push(code, LWFP_OP_ADD);
	}
	if (target.index != NO_REGISTER) {
		push(code, LWFP_OP_REG, target.index);
		apply(code, LWFP_OP_MUL, target.scale);
		push(code, LWFP_OP_ADD);
	}
	push(code, LWFP_OP_LOAD, sizeof(uint64_t));
}

// Compares the word at the address on the stack with `target`, wherever the code is loaded.
void compare_pointer(Expression &code, lwfp_op comparison, uint64_t site, uint64_t target)
{
	code.push_back({LWFP_OP_LOAD, ALWAYS_READABLE, sizeof(uint64_t)});
	push(code, LWFP_OP_REG, PERF_REG_X86_IP);
	push(code, LWFP_OP_SUB);
	apply(code, comparison, target - site);
}

} // namespace

Expression jump_is_taken(const Step &branch)
{
	// For o, b, e, be, s, p, l and le. Each odd condition negates the one before it.
	constexpr uint64_t FLAGS[] = {OVERFLOW, CARRY, ZERO, CARRY | ZERO, SIGN, PARITY, 0, ZERO};
	constexpr uint8_t LESS = 12;
	Expression code;
	if (branch.condition == Step::NOT_ON_FLAGS)
		return code;
	push_any_flag(code, FLAGS[branch.condition / 2]);
	if (branch.condition >= LESS) {
		push_any_flag(code, SIGN);
		push_any_flag(code, OVERFLOW);
		push(code, LWFP_OP_NE);
		push(code, LWFP_OP_LOR);
	}
	if (branch.condition & 1)
		push(code, LWFP_OP_LNOT);
	return code;
}

Expression jump_lands_outside(const Step &jump, const std::vector<Range> &ranges)
{
	Expression code;
	if (jump.first.kind == Place::Kind::Other || jump.first.is_fixed_memory())
		return code;
	for (const Range &range : ranges) {
		push_target(code, jump.first);
		push(code, LWFP_OP_REG, PERF_REG_X86_IP);
		push(code, LWFP_OP_SUB);
		apply(code, LWFP_OP_SUB, range.start - jump.address);
		apply(code, LWFP_OP_GE, range.size());
		if (&range != &ranges.front())
			push(code, LWFP_OP_LAND);
	}
	return code;
}

Expression slot_holds(uint64_t site, uint64_t slot, uint64_t target)
{
	Expression code;
	push(code, LWFP_OP_CONST, slot);
	compare_pointer(code, LWFP_OP_EQ, site, target);
	return code;
}

Expression does_not_return_to(uint64_t site, uint64_t target)
{
	Expression code;
	push(code, LWFP_OP_REG, PERF_REG_X86_SP);
	compare_pointer(code, LWFP_OP_NE, site, target);
	return code;
}

// A goroutine's address is shifted by so much, to leave room for the depth.
constexpr uint64_t SPREAD_BITS = 22;

Expression position_in_goroutine()
{
	constexpr uint64_t GOROUTINE = PERF_REG_X86_R14, STACK_TOP_OFFSET = 8;
	Expression code;
	push(code, LWFP_OP_REG, GOROUTINE);
	apply(code, LWFP_OP_SHL, SPREAD_BITS);
	push(code, LWFP_OP_REG, PERF_REG_X86_SP);
	push(code, LWFP_OP_ADD);
	push(code, LWFP_OP_REG, GOROUTINE);
	apply(code, LWFP_OP_ADD, STACK_TOP_OFFSET);
	code.push_back({LWFP_OP_LOAD, ALWAYS_READABLE, sizeof(uint64_t)});
	push(code, LWFP_OP_SUB);
	return code;
}

uint64_t goroutine_at(uint64_t position)
{
	constexpr uint64_t ADDRESS_BITS = 47, ALIGNMENT = 32;
	if (!(position >> ADDRESS_BITS))
		return 0;
	return ((position - 1) >> SPREAD_BITS | (ALIGNMENT - 1)) + 1;
}

} // namespace nee
