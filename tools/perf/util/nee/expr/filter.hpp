/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_EXPR_FILTER_HPP
#define PERF_NEE_EXPR_FILTER_HPP

#include <string_view>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// Compiles a C expression over registers and named values. An error says where it is.
Result<Expression> compile_filter(std::string_view text, const Operands &names);

// Checks the syntax alone. Returns whether it needs names or memory, and so has to be
// compiled for each site.
Result<bool> filter_needs_names(std::string_view text);

} // namespace nee

#endif
