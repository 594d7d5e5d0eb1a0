// SPDX-License-Identifier: GPL-2.0
#include "nee/expr/interpreter.hpp"

#include <algorithm>
#include <asm/perf_regs.h>
#include <cstring>
#include <optional>

#include "nee/expr/statements.hpp"

namespace nee {
namespace {

constexpr uint64_t SEGMENT_REGISTERS = (1ULL << PERF_REG_X86_R8) - (1ULL << PERF_REG_X86_CS);
constexpr uint64_t REGISTERS = (1ULL << PERF_REG_X86_64_MAX) - 1 - SEGMENT_REGISTERS;
constexpr uint32_t STACK_BYTES = 256;

using Value = std::optional<uint64_t>;

class ThreadState {
public:
	explicit ThreadState(std::string_view sample) : rest_(sample)
	{
		if (take_word() == PERF_SAMPLE_REGS_ABI_NONE)
			return;
		for (int number = 0; number < PERF_REG_X86_64_MAX; number++)
			registers_[number] = REGISTERS >> number & 1 ? take_word() : 0;
		const std::string_view dump = take(take_word());
		stack_ = dump.substr(0, take_word());
	}

	Value in_register(uint64_t number) const { return registers_[number]; }

	// From the address to the end of what is known; empty if that is nothing.
	std::string_view memory_at(Value address) const
	{
		const uint64_t offset =
			address.value_or(0) - registers_[PERF_REG_X86_SP].value_or(0);
		return address && offset < stack_.size() ? stack_.substr(offset) : "";
	}

private:
	std::string_view take(size_t size)
	{
		const std::string_view taken = rest_.substr(0, size);
		rest_.remove_prefix(taken.size());
		return taken;
	}

	uint64_t take_word()
	{
		uint64_t word = 0;
		take(sizeof(word)).copy(reinterpret_cast<char *>(&word), sizeof(word));
		return word;
	}

	std::string_view rest_, stack_;
	Value registers_[PERF_REG_X86_64_MAX];
};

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
	if (insn.op == LWFP_OP_REG)
		return thread.in_register(insn.imm);
	if (insn.op == LWFP_OP_VECTOR || insn.op == LWFP_OP_SEGMENT)
		return std::nullopt;

	const Value top = pop(stack);
	if (insn.op == LWFP_OP_LOAD) {
		uint64_t loaded = 0;
		const size_t size =
			thread.memory_at(top).copy(reinterpret_cast<char *>(&loaded), insn.imm);
		return size == insn.imm ? Value(loaded) : std::nullopt;
	}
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
	const std::string_view memory = thread.memory_at(pop(stack));
	uint64_t length = std::min<uint64_t>(asked.value_or(0), insn.imm);
	if (insn.op == LWFP_OP_EMIT_STRING)
		length = std::min<uint64_t>(length, memory.find('\0'));
	if (!asked || length > memory.size())
		return std::nullopt;
	hit.append(memory.substr(0, length));
	return length << 32 | (hit.size() - length);
}

} // namespace

void sample_thread_state(perf_event_attr &attr)
{
	attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr.sample_regs_user = REGISTERS;
	attr.sample_stack_user = STACK_BYTES;
}

std::string evaluate_hit(const Expression &statements, uint64_t cookie, std::string_view state)
{
	const ThreadState thread(state);
	std::string hit(sizeof(lwfp_hit) + values_emitted(statements) * sizeof(uint64_t), '\0');
	lwfp_hit header = {cookie, 0, 0};
	std::vector<Value> stack;

	for (const lwfp_filter_insn &insn : statements) {
		if (insn.op < LWFP_OP_REQUIRE) {
			stack.push_back(compute(insn, stack, thread));
		} else if (insn.op == LWFP_OP_REQUIRE) {
			stack.clear();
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
	return hit;
}

} // namespace nee
