// SPDX-License-Identifier: GPL-2.0
#include "nee/expr/statements.hpp"

#include <algorithm>

#include "nee/expr/tagged_value.hpp"

namespace nee {
namespace {

size_t count_of(const Expression &statements, lwfp_op first, lwfp_op last)
{
	return std::count_if(
		statements.begin(), statements.end(),
		[&](const lwfp_filter_insn &insn) { return insn.op >= first && insn.op <= last; });
}

lwfp_filter_insn emitter_of(const ValueType &type)
{
	if (!has_bytes(type))
		return {LWFP_OP_EMIT, 0, 0};
	return {type.kind == ValueType::Kind::String ? LWFP_OP_EMIT_STRING : LWFP_OP_EMIT_BYTES, 0,
		type.size};
}

// Returns whether all fit. `depth` is for tagged values.
bool emit_all(Operands &operands, int depth, Expression &program)
{
	size_t values = 0, size = sizeof(lwfp_hit);
	bool all_fit = true;
	for (Operand &operand : operands) {
		if (!operand.problem.empty())
			continue;
		const Operands parts =
			operand.tagged ? operand.tagged->parts(depth) : Operands{operand};
		Expression code;
		size_t needed = 0;
		operand.parts.clear();
		for (const Operand &part : parts) {
			needed += sizeof(uint64_t) + (has_bytes(part.type) ? part.type.size : 0);
			code.insert(code.end(), part.code.begin(), part.code.end());
			code.push_back(emitter_of(part.type));
			if (operand.tagged)
				operand.parts.push_back(part.type);
		}
		if (values + parts.size() > LWFP_MAX_VALUES || size + needed > LWFP_MAX_HIT_SIZE ||
		    program.size() + code.size() > LWFP_FILTER_MAX_INSNS) {
			operand.problem = "too many values";
			all_fit = false;
			continue;
		}
		values += parts.size();
		size += needed;
		program.insert(program.end(), code.begin(), code.end());
	}
	return all_fit;
}

} // namespace

Expression load_word(Expression address, uint64_t offset)
{
	address.insert(address.end(), {{LWFP_OP_CONST, 0, offset},
				       {LWFP_OP_ADD, 0, 0},
				       {LWFP_OP_LOAD, 0, sizeof(uint64_t)}});
	return address;
}

bool has_bytes(const ValueType &type)
{
	return type.kind == ValueType::Kind::String || type.kind == ValueType::Kind::Bytes;
}

void emit_operands(Operands &operands, Expression &program)
{
	const Operands asked = operands;
	const size_t start = program.size();
	const bool any_tagged = std::any_of(asked.begin(), asked.end(),
					    [](const Operand &one) { return one.tagged; });
	for (int depth = any_tagged ? TaggedValue::MAX_DEPTH : 0;
	     !emit_all(operands, depth, program) && depth; depth--) {
		operands = asked;
		program.resize(start);
	}
}

Status check_statements(const Expression &statements)
{
	int depth = 0;
	uint64_t size = sizeof(lwfp_hit);
	for (const lwfp_filter_insn &insn : statements) {
		const bool ends = ends_statement(insn);
		depth -= operands_of(insn.op);
		if (insn.op > LWFP_OP_UNMARK || depth < 0 || (ends && depth))
			return fail("its filter or arguments are malformed");
		depth += !ends;
		if (ends && insn.op != LWFP_OP_REQUIRE)
			size += sizeof(uint64_t) + std::min<uint64_t>(insn.imm, LWFP_MAX_HIT_SIZE);
	}
	if (count_of(statements, LWFP_OP_MARK, LWFP_OP_MARK) > 1 ||
	    count_of(statements, LWFP_OP_UNMARK, LWFP_OP_UNMARK) > 1)
		return fail("it would need more than one mark");
	if (stack_depth(statements) > LWFP_FILTER_MAX_DEPTH)
		return fail("its filter or arguments are nested too deeply");
	if (size > LWFP_MAX_HIT_SIZE || values_emitted(statements) > LWFP_MAX_VALUES)
		return fail("its arguments are too large");
	return {};
}

int stack_depth(const Expression &code)
{
	int depth = 0, deepest = 0;
	for (const lwfp_filter_insn &insn : code) {
		depth += !ends_statement(insn) - operands_of(insn.op);
		deepest = std::max(deepest, depth);
	}
	return deepest;
}

size_t values_emitted(const Expression &statements)
{
	return count_of(statements, LWFP_OP_EMIT, LWFP_OP_EMIT_BYTES);
}

bool has_conditions(const Expression &statements)
{
	// A site with no values is given a condition that always holds, so that its hits carry
	// its cookie. That one does not count here.
	const Expression conditions = conditions_of(statements);
	return !conditions.empty() &&
	       !(conditions.size() == 2 && conditions[0].op == LWFP_OP_CONST && conditions[0].imm);
}

bool uses_marks(const Expression &statements)
{
	return count_of(statements, LWFP_OP_MARK, LWFP_OP_UNMARK);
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

} // namespace nee
