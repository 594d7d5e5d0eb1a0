/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_LISTING_HPP
#define PERF_NEE_OUTPUT_LISTING_HPP

#include <string>
#include <vector>

#include "nee/env/environment.hpp"

namespace nee {

// One source of names, as perf nee list shows it.
struct Listing {
	const CodeSource *source;
	Range range{};
	std::vector<Symbol> symbols;

	std::string text() const;
	// One object a line: the image, and then each name.
	std::string json() const;
};

} // namespace nee

#endif
