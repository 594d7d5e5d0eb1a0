/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_EXPR_FILTER_HPP
#define PERF_NEE_EXPR_FILTER_HPP

#include <string_view>

#include "nee/expr/name_scope.hpp"

namespace nee {

struct Filter {
	Expression code;
	// It uses named values or memory, and so has to be parsed again for each site.
	bool needs_site;
};

// Parses a C expression over registers and named values. An error shows where it is.
Result<Filter> parse_filter(std::string_view text, const NameScope &scope);

} // namespace nee

#endif
