/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_USDT_USDT_ARGUMENTS_HPP
#define PERF_NEE_IMAGE_USDT_USDT_ARGUMENTS_HPP

#include <string_view>
#include <vector>

#include "nee/arch/x86_64/assembly_operand.hpp"

namespace nee {

// Cuts the text of a note, such as "-4@%edi 8@16(%rsp)", into its arguments.
std::vector<std::string_view> split_usdt_arguments(std::string_view text);

// One operand for each argument, named arg1 and so on. One that cannot be
// compiled has its `problem` set, and does not affect the others.
Operands compile_usdt_arguments(std::string_view text, const SymbolResolver &resolve);

} // namespace nee

#endif
