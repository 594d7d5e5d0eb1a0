// SPDX-License-Identifier: GPL-2.0
#include "nee/expr/statements.hpp"

#include <algorithm>
#include <asm/perf_regs.h>
#include <cstddef>
#include <sys/user.h>

namespace nee {
namespace {

int operands_of(uint32_t op)
{
	if (op <= LWFP_OP_REG || op == LWFP_OP_VECTOR || op == LWFP_OP_SEGMENT)
		return 0;
	return (op >= LWFP_OP_ADD && op <= LWFP_OP_SGE) || op == LWFP_OP_EMIT_BYTES ? 2 : 1;
}

size_t count_of(const Expression &statements, lwfp_op first, lwfp_op last)
{
	return std::count_if(
		statements.begin(), statements.end(),
		[&](const lwfp_filter_insn &insn) { return insn.op >= first && insn.op <= last; });
}

} // namespace

Status check_statements(const Expression &statements)
{
	int depth = 0;
	uint64_t size = sizeof(lwfp_hit);
	for (const lwfp_filter_insn &insn : statements) {
		const bool ends = insn.op >= LWFP_OP_REQUIRE;
		depth -= operands_of(insn.op);
		if (insn.op > LWFP_OP_EMIT_BYTES || depth < 0 || (ends && depth))
			return fail("its filter or arguments are malformed");
		depth += !ends;
		if (insn.op >= LWFP_OP_EMIT)
			size += sizeof(uint64_t) + std::min<uint64_t>(insn.imm, LWFP_MAX_HIT_SIZE);
		if (depth > LWFP_FILTER_MAX_DEPTH)
			return fail("its filter or arguments are nested too deeply");
	}
	if (size > LWFP_MAX_HIT_SIZE || values_emitted(statements) > LWFP_MAX_VALUES)
		return fail("its arguments are too large");
	return {};
}

size_t values_emitted(const Expression &statements)
{
	return count_of(statements, LWFP_OP_EMIT, LWFP_OP_EMIT_BYTES);
}

bool has_conditions(const Expression &statements)
{
	// A site with no values has a constant one, so that its hits carry its cookie.
	const Expression conditions = conditions_of(statements);
	return !conditions.empty() &&
	       !(conditions.size() == 2 && conditions[0].op == LWFP_OP_CONST && conditions[0].imm);
}

bool reads_memory(const Expression &statements)
{
	return count_of(statements, LWFP_OP_LOAD, LWFP_OP_LOAD) ||
	       count_of(statements, LWFP_OP_EMIT_STRING, LWFP_OP_EMIT_BYTES);
}

bool reads_unsaved_registers(const Expression &statements)
{
	return count_of(statements, LWFP_OP_VECTOR, LWFP_OP_SEGMENT);
}

Expression conditions_of(const Expression &statements)
{
	const auto last = std::find_if(
		statements.rbegin(), statements.rend(),
		[](const lwfp_filter_insn &insn) { return insn.op == LWFP_OP_REQUIRE; });
	return {statements.begin(), last.base()};
}

int16_t saved_register_offset(uint64_t number)
{
	// It starts as a struct pt_regs does.
	using Saved = user_regs_struct;
	constexpr int16_t UP_TO_FLAGS[] = {offsetof(Saved, rax), offsetof(Saved, rbx),
					   offsetof(Saved, rcx), offsetof(Saved, rdx),
					   offsetof(Saved, rsi), offsetof(Saved, rdi),
					   offsetof(Saved, rbp), offsetof(Saved, rsp),
					   offsetof(Saved, rip), offsetof(Saved, eflags)};
	constexpr int16_t FROM_R8[] = {offsetof(Saved, r8),  offsetof(Saved, r9),
				       offsetof(Saved, r10), offsetof(Saved, r11),
				       offsetof(Saved, r12), offsetof(Saved, r13),
				       offsetof(Saved, r14), offsetof(Saved, r15)};

	return number <= PERF_REG_X86_FLAGS ? UP_TO_FLAGS[number]
					    : FROM_R8[number - PERF_REG_X86_R8];
}

} // namespace nee
