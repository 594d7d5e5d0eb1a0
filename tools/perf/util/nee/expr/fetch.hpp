/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_EXPR_FETCH_HPP
#define PERF_NEE_EXPR_FETCH_HPP

#include <string_view>

#include "nee/expr/name_scope.hpp"

namespace nee {

// Parses a list of operands in the syntax of perf probe. An error shows where it is.
Result<Operands> parse_fetch(std::string_view text, const FetchScope &scope);

} // namespace nee

#endif
