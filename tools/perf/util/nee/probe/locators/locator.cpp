// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/locators/locator.hpp"

#include "nee/base/text.hpp"

namespace nee {

ImageChoice::ImageChoice(const std::string &image) : name_(image), path_(real_path(image)) {}

bool ImageChoice::admits(const CodeSource &source) const
{
	if (name_.empty() || path_ == source.path || (!source.elf && name_ == source.kind))
		return true;
	std::string_view name = base_name(source.path);
	return consume(name, name_) && (name.empty() || name[0] == '.' || name == " (deleted)");
}

} // namespace nee
