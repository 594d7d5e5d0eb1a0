/* SPDX-License-Identifier: GPL-2.0 */
/* A site's program, as for LWFP_IOC_ADD_PROGRAM, where LWFP is not the one to run it. */
#ifndef PERF_NEE_EXPR_STATEMENTS_HPP
#define PERF_NEE_EXPR_STATEMENTS_HPP

#include <cstdint>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// Fails if they are malformed, or past one of LWFP's limits.
Status check_statements(const Expression &statements);

size_t values_emitted(const Expression &statements);
bool has_conditions(const Expression &statements);
bool reads_memory(const Expression &statements);
// A vector register or a segment's base.
bool reads_unsaved_registers(const Expression &statements);
// Up to the end of the last condition.
Expression conditions_of(const Expression &statements);

// Where a struct pt_regs has a register that is numbered as in asm/perf_regs.h.
int16_t saved_register_offset(uint64_t number);

} // namespace nee

#endif
