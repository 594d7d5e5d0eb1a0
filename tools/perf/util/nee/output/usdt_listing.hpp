/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_USDT_LISTING_HPP
#define PERF_NEE_OUTPUT_USDT_LISTING_HPP

#include <optional>
#include <string>

#include "nee/env/environment.hpp"
#include "nee/image/usdt.hpp"

namespace nee {

// One site, as perf nee usdt shows it.
struct UsdtListing {
	const CodeUnit &unit;
	const UsdtNote &note;
	Operands operands{};
	std::optional<uint16_t> semaphore_count; // in a live process

	// The line that goes before the first site of a file.
	std::string heading() const;
	std::string text() const;
	// One object on one line.
	std::string json() const;
};

} // namespace nee

#endif
