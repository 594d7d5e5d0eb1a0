// SPDX-License-Identifier: GPL-2.0
#include "nee/expr/interpreter.hpp"

#include <algorithm>
#include <cstring>

#include "nee/expr/statements.hpp"

namespace nee {
namespace {

// Empty if it depends on something that could not be read.
using Value = std::optional<uint64_t>;

uint64_t unary(const lwfp_filter_insn &insn, uint64_t a)
{
	const uint64_t shift = 64 - insn.imm;
	switch (insn.op) {
	case LWFP_OP_ZEXT:
		return a << shift >> shift;
	case LWFP_OP_SEXT:
		return int64_t(a << shift) >> shift;
	case LWFP_OP_NEG:
		return -a;
	case LWFP_OP_NOT:
		return ~a;
	default:
		return !a;
	}
}

uint64_t binary(uint32_t op, uint64_t a, uint64_t b)
{
	const auto x = int64_t(a), y = int64_t(b);
	const uint64_t shift = b & 63;
	// In the order of enum lwfp_op.
	const uint64_t results[] = {a + b,	a - b,	    a * b,
				    a & b,	a | b,	    a ^ b,
				    a << shift, a >> shift, uint64_t(x >> shift),
				    a && b,	a || b,	    a == b,
				    a != b,	(a < b),    a <= b,
				    (a > b),	a >= b,	    (x < y),
				    x <= y,	(x > y),    x >= y};
	return results[op - LWFP_OP_ADD];
}

Value pop(std::vector<Value> &stack)
{
	const Value top = stack.back();
	stack.pop_back();
	return top;
}

Value compute(const lwfp_filter_insn &insn, std::vector<Value> &stack, const ThreadState &thread)
{
	if (insn.op == LWFP_OP_CONST)
		return insn.imm;
	if (insn.op == LWFP_OP_REG || insn.op == LWFP_OP_VECTOR || insn.op == LWFP_OP_SEGMENT)
		return thread.read_register(insn);

	const Value top = pop(stack);
	if (insn.op == LWFP_OP_LOAD) {
		uint64_t loaded = 0;
		const std::string_view memory = top ? thread.memory_at(*top) : "";
		return memory.copy(reinterpret_cast<char *>(&loaded), insn.imm) == insn.imm
			       ? Value(loaded)
			       : std::nullopt;
	}
	if (insn.op == LWFP_OP_MARK || insn.op == LWFP_OP_UNMARK)
		return top ? Value(0) : std::nullopt;
	if (insn.op <= LWFP_OP_LNOT)
		return top ? Value(unary(insn, *top)) : std::nullopt;
	const Value left = pop(stack);
	const bool decided = left && insn.op == (*left ? LWFP_OP_LOR : LWFP_OP_LAND);
	return left && (top || decided) ? Value(binary(insn.op, *left, top.value_or(0)))
					: std::nullopt;
}

// Adds a string or bytes to the hit, and returns where they are.
Value append_bytes(const lwfp_filter_insn &insn, std::vector<Value> &stack,
		   const ThreadState &thread, std::string &hit)
{
	const Value asked = insn.op == LWFP_OP_EMIT_BYTES ? pop(stack) : Value(insn.imm);
	const Value address = pop(stack);
	if (!asked || !address)
		return std::nullopt;
	const std::string_view memory = thread.memory_at(*address);
	uint64_t length = std::min<uint64_t>(*asked, insn.imm);
	if (insn.op == LWFP_OP_EMIT_STRING)
		length = std::min<uint64_t>(length, memory.find('\0'));
	if (length > memory.size())
		return std::nullopt;
	hit.append(memory.substr(0, length));
	return length << 32 | (hit.size() - length);
}

} // namespace

Evaluation interpret(const Expression &statements, uint64_t cookie, const ThreadState &thread)
{
	using Verdict = Evaluation::Verdict;
	std::string hit(sizeof(lwfp_hit) + values_emitted(statements) * sizeof(uint64_t), '\0');
	lwfp_hit header = {cookie, 0, 0};
	std::vector<Value> stack;

	for (const lwfp_filter_insn &insn : statements) {
		if (!ends_statement(insn)) {
			stack.push_back(compute(insn, stack, thread));
		} else if (insn.op == LWFP_OP_REQUIRE) {
			if (const Value condition = pop(stack); !condition.value_or(0))
				return {condition ? Verdict::Rejected : Verdict::Unreadable, {}};
		} else {
			const auto value = insn.op == LWFP_OP_EMIT
						   ? pop(stack)
						   : append_bytes(insn, stack, thread, hit);
			const uint64_t word = value.value_or(0);
			memcpy(&hit[sizeof(header) + header.nr * sizeof(word)], &word,
			       sizeof(word));
			header.faults |= uint32_t(!value) << header.nr++;
		}
	}
	memcpy(hit.data(), &header, sizeof(header));
	return {Verdict::Counted, std::move(hit)};
}

} // namespace nee
