/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A site's statements are what it does at each hit: conditions that decide whether the hit
 * counts, and then the values that it carries. <linux/lwfp.h> defines them. These functions
 * build and inspect them.
 */
#ifndef PERF_NEE_EXPR_STATEMENTS_HPP
#define PERF_NEE_EXPR_STATEMENTS_HPP

#include <cstdint>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

constexpr bool ends_statement(const lwfp_filter_insn &insn)
{
	return insn.op >= LWFP_OP_REQUIRE && insn.op <= LWFP_OP_EMIT_BYTES;
}

// How many values the operation pops.
constexpr int operands_of(uint32_t op)
{
	if (op <= LWFP_OP_REG || op == LWFP_OP_VECTOR || op == LWFP_OP_SEGMENT)
		return 0;
	return (op >= LWFP_OP_ADD && op <= LWFP_OP_SGE) || op == LWFP_OP_EMIT_BYTES ? 2 : 1;
}

// In the reserved field of a load that cannot fault. A jump probe makes such a load directly,
// and any other by a system call.
constexpr uint32_t ALWAYS_READABLE = 1;

// The code that leaves the 64 bits at `offset` from `address`.
Expression load_word(Expression address, uint64_t offset);

// Whether a hit holds a value of this type as an offset and a length.
bool has_bytes(const ValueType &type);
// Appends the statements that put the operands in a struct lwfp_hit. One that
// does not fit the kernel's limits has its `problem` set, and is left out.
void emit_operands(Operands &operands, Expression &program);

// Fails if they are malformed, or past one of LWFP's limits.
Status check_statements(const Expression &statements);

// The most values that are on the evaluation stack at once.
int stack_depth(const Expression &code);
size_t values_emitted(const Expression &statements);
bool has_conditions(const Expression &statements);
bool uses_marks(const Expression &statements);
bool reads_memory(const Expression &statements);
// Whether they read a vector register or a segment's base, which struct pt_regs lacks.
bool reads_unsaved_registers(const Expression &statements);
// The statements up to the end of the last condition.
Expression conditions_of(const Expression &statements);

} // namespace nee

#endif
