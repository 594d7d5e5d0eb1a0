/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Translates expressions to BPF, for uprobes, debug registers and tracepoints. The results
 * are those of kernel/events/lwfp_program.c, which defines the language.
 *
 * The evaluation stack is kept in memory that the caller provides, with a flag beside each
 * value that says whether it depends on memory that could not be read. That memory should be
 * a map's: the verifier tracks no values there, so its work stays linear in the expression.
 */
#ifndef PERF_NEE_BPF_EXPRESSION_HPP
#define PERF_NEE_BPF_EXPRESSION_HPP

#include <functional>

#include "nee/bpf/assembler.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// Where the tool's programs keep their context.
constexpr uint8_t CONTEXT_REGISTER = BPF_REG_6;
// Pushes the address of a tracepoint's record. A tracepoint has no other use for segments.
constexpr lwfp_filter_insn RECORD_ADDRESS = {LWFP_OP_SEGMENT, 0, 0};

struct EvaluationStack {
	struct Slot {
		uint64_t value;
		uint64_t unknown;
	};

	Slot slots[LWFP_FILTER_MAX_DEPTH];
};

// The code that it emits changes r0 to r5.
class ExpressionTranslator {
public:
	enum class Context {
		Registers,	   // a struct pt_regs; only resident user memory can be read
		SleepingRegisters, // the same, in a program that may fault pages in
		Record		   // a tracepoint's; kernel memory can be read too
	};

	// The EvaluationStack is at `offset` from the register `base`.
	ExpressionTranslator(Assembler &code, Context source, uint8_t base, int16_t offset = 0)
		: code_(code), context_(source), base_(base), offset_(offset)
	{
	}

	// Any instruction that does not end a statement, except those for marks.
	void translate(const lwfp_filter_insn &insn);
	// An operation of the caller's own. Unless the top value is unknown, the code that
	// `operation` emits gets it in r3, and leaves its replacement in r0.
	void transform(const std::function<void()> &operation);
	// Moves the top value to `target`, or jumps if that value is unknown.
	void pop(uint8_t target, Assembler::Label unknown);
	// translate() and pop(), for a whole expression.
	void evaluate(const Expression &expression, uint8_t target, Assembler::Label unknown);

	// These copy r2 bytes, or a string, from r3 to r1. r0 is negative if they fail.
	void read_bytes();
	void read_string();

private:
	int16_t value_at(int level) const;
	int16_t unknown_at(int level) const;
	void push_register(const lwfp_filter_insn &insn);
	void push(bool unknown);
	void compare(uint8_t condition);
	void unary(const lwfp_filter_insn &insn);
	void binary(uint32_t op);
	void load(int32_t size);
	void read(bpf_func_id from_kernel, bpf_func_id from_user);

	Assembler &code_;
	Context context_;
	uint8_t base_;
	int16_t offset_;
	int top_ = -1;
};

} // namespace nee

#endif
