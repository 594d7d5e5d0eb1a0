// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/launch_settings.hpp"

#include <algorithm>

#include "nee/base/text.hpp"

namespace nee {

std::string_view LaunchSettings::variable(std::string_view name) const
{
	for (std::string_view entry : invocation_.environment) {
		if (consume(entry, name) && consume(entry, "="))
			return entry;
	}
	return {};
}

LaunchSettings::Words LaunchSettings::options(Variables variables) const
{
	Words words(arguments().begin(), arguments().end());
	for (const std::string_view name : variables) {
		for (std::string_view rest = variable(name); !trim(rest).empty();)
			words.push_back(take_word(rest));
	}
	return words;
}

bool LaunchSettings::has_option(std::string_view option, Variables variables) const
{
	const auto words = options(variables);
	return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
		return consume(word, option) && (word.empty() || word.front() == '=');
	});
}

} // namespace nee
