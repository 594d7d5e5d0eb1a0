/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_ASSEMBLY_OPERAND_HPP
#define PERF_NEE_ARCH_X86_64_ASSEMBLY_OPERAND_HPP

#include <functional>
#include <string_view>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// The value of a symbol as an operand spells it: "table", or "count@tpoff".
using SymbolResolver = std::function<Result<uint64_t>(std::string_view symbol)>;

namespace arch {

// The code that reads an operand in the assembler's syntax, as a USDT note has it.
Result<Expression> compile_assembly_operand(std::string_view text, const ValueType &type,
					    const SymbolResolver &resolve);

} // namespace arch
} // namespace nee

#endif
