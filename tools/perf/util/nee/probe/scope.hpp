/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_SCOPE_HPP
#define PERF_NEE_PROBE_SCOPE_HPP

#include "nee/env/process_code.hpp"
#include "nee/expr/operand.hpp"
#include "nee/probe/locators/locator.hpp"

namespace nee {

// What the names in a --filter or --fetch mean at one site.
struct Scope {
	const ProcessCode &code;
	const CodeUnit *unit; // null for a probe by address
	const SitePlan &site;
};

// Compiles a --fetch. With a null scope, only its syntax is checked.
Result<Operands> compile_fetch(std::string_view text, const Scope *scope);
// Compiles a probe's --filter, over the registers and `names`.
Result<Expression> compile_filter(std::string_view text, const Operands &names);
// Checks a filter's syntax. Returns whether it has to be compiled again for each site.
Result<bool> filter_needs_names(std::string_view text);

} // namespace nee

#endif
