/* SPDX-License-Identifier: GPL-2.0 */
/* A probe's expressions as BPF, so that tracepoints can have them too. */
#ifndef PERF_NEE_BPF_EXPRESSION_HPP
#define PERF_NEE_BPF_EXPRESSION_HPP

#include "nee/bpf/assembler.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// Where the tool's programs keep their context.
constexpr uint8_t CONTEXT_REGISTER = BPF_REG_6;
// Pushes the address of a tracepoint's record, which has no use for segments.
constexpr lwfp_filter_insn RECORD_ADDRESS = {LWFP_OP_SEGMENT, 0, 0};

void emit_constant(Assembler &code, uint8_t target, uint64_t value);
void emit_address(Assembler &code, uint8_t target, uint8_t base, int offset);
void emit_store(Assembler &code, uint8_t base, int offset, int32_t value);
// Calls the helper that suits the address in r3.
void emit_read(Assembler &code, bpf_func_id from_kernel, bpf_func_id from_user);

// Leaves the value in r0, and uses a word at the top of the stack for each level.
// Memory that cannot be read is zero. There must be no register in the expression.
void emit_expression(Assembler &code, const Expression &expression);

} // namespace nee

#endif
