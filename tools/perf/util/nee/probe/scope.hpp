/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_SCOPE_HPP
#define PERF_NEE_PROBE_SCOPE_HPP

#include "nee/env/process_code.hpp"
#include "nee/expr/operand.hpp"
#include "nee/probe/locator.hpp"

namespace nee {

// What the names in a --filter or --fetch mean at one site.
struct Scope {
	const ProcessCode &code;
	const CodeUnit *unit; // null for a probe by address
	const SitePlan &site;

	// A variable or function of the site's own file, or else of any other in
	// the process, at its address there.
	Result<Symbol> find_symbol(std::string_view name) const;
	// Where an offset in the site's own file is loaded.
	Result<uint64_t> find_file_offset(uint64_t offset) const;
};

} // namespace nee

#endif
