/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_USDT_ARGUMENTS_HPP
#define PERF_NEE_IMAGE_USDT_ARGUMENTS_HPP

#include <functional>
#include <string_view>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// The value of a symbol as an operand spells it: "table", or "count@tpoff".
using SymbolResolver = std::function<Result<uint64_t>(std::string_view symbol)>;

// Cuts the text of a note, such as "-4@%edi 8@16(%rsp)", into its arguments.
std::vector<std::string_view> split_usdt_arguments(std::string_view text);

// One operand for each argument, named arg1 and so on. One that cannot be
// compiled has a problem, and costs the others nothing.
Operands compile_usdt_arguments(std::string_view text, const SymbolResolver &resolve);

} // namespace nee

#endif
