/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_USDT_USDT_PATTERN_HPP
#define PERF_NEE_IMAGE_USDT_USDT_PATTERN_HPP

#include <string>

#include "nee/image/name_pattern.hpp"

namespace nee {

// PROVIDER:NAME as the user typed it. Either part can be a glob.
class UsdtPattern {
public:
	explicit UsdtPattern(std::string text);

	// Plain is for another letter case, or for a dash where the name has __, as
	// DTrace and the manuals of Python, HotSpot and PostgreSQL spell it.
	Fit fit(const std::string &full_name) const;
	// In the spelling that the notes have.
	const std::string &without_dashes() const { return without_dashes_; }

private:
	std::string text_;
	std::string without_dashes_;
	bool glob_;
};

} // namespace nee

#endif
