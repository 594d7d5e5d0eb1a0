/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_FETCH_HPP
#define PERF_NEE_PROBE_FETCH_HPP

#include <string_view>

#include "nee/probe/scope.hpp"

namespace nee {

// Compiles a list of perf probe's operands. An error says where it is. Without a
// scope only the syntax is checked.
Result<Operands> compile_fetch(std::string_view text, const Scope *scope);

} // namespace nee

#endif
