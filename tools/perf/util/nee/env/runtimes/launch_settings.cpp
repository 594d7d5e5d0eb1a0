// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/launch_settings.hpp"

#include <algorithm>

#include "nee/base/text.hpp"

namespace nee {
namespace {

std::string read_entry(const Process &process, const char *entry)
{
	const auto text = read_file(format("/proc/%d/%s", process.live_thread(), entry));
	return text ? *text : "";
}

LaunchSettings::Words strings_in(std::string_view text)
{
	LaunchSettings::Words strings;
	while (!text.empty()) {
		strings.push_back(text.substr(0, text.find('\0')));
		text.remove_prefix(std::min(strings.back().size() + 1, text.size()));
	}
	return strings;
}

} // namespace

LaunchSettings::LaunchSettings(const ProcessCode &code)
	: arguments_(read_entry(code.process(), "cmdline")),
	  environment_(read_entry(code.process(), "environ"))
{
}

std::string_view LaunchSettings::variable(std::string_view name) const
{
	for (std::string_view entry : strings_in(environment_)) {
		if (consume(entry, name) && consume(entry, "="))
			return entry;
	}
	return {};
}

LaunchSettings::Words
LaunchSettings::options(std::initializer_list<std::string_view> variables) const
{
	auto words = strings_in(arguments_);
	for (const std::string_view name : variables) {
		for (std::string_view rest = variable(name); !trim(rest).empty();)
			words.push_back(take_word(rest));
	}
	return words;
}

bool LaunchSettings::has_option(std::string_view option,
				std::initializer_list<std::string_view> variables) const
{
	const auto words = options(variables);
	return std::find(words.begin(), words.end(), option) != words.end();
}

} // namespace nee
