// SPDX-License-Identifier: GPL-2.0
#include "nee/image/usdt/usdt_pattern.hpp"

#include <fnmatch.h>

namespace nee {

UsdtPattern::UsdtPattern(std::string text)
	: text_(std::move(text)), glob_(text_.find_first_of("*?[") != std::string::npos)
{
	for (const char letter : text_)
		without_dashes_ += letter == '-' ? "__" : std::string(1, letter);
}

Fit UsdtPattern::fit(const std::string &full_name) const
{
	if (full_name == text_)
		return Fit::Exact;
	for (const std::string *spelling : {&text_, &without_dashes_}) {
		if (!fnmatch(spelling->c_str(), full_name.c_str(), FNM_CASEFOLD))
			return glob_ ? Fit::Glob : Fit::Plain;
	}
	return Fit::None;
}

} // namespace nee
