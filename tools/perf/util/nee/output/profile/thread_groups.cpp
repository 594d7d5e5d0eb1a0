// SPDX-License-Identifier: GPL-2.0
#include "nee/output/profile/thread_groups.hpp"

#include <cctype>

namespace nee {
namespace {

// Digits that follow a letter, as in "C2 Compiler", are part of a word unless they end the name.
std::string without_numbers(std::string_view name)
{
	constexpr const char *DIGITS = "0123456789";
	std::string pattern;

	for (size_t start; (start = name.find_first_of(DIGITS)) != std::string_view::npos;) {
		const size_t end = std::min(name.find_first_not_of(DIGITS, start), name.size());

		if (start && isalpha(uint8_t(name[start - 1])) && end < name.size())
			pattern += name.substr(0, end);
		else
			pattern.append(name.substr(0, start)).append("*");
		name.remove_prefix(end);
	}
	return pattern.append(name);
}

// A name that is alone in its pool stays as it is.
class Pools {
public:
	void add(const std::string &name)
	{
		const auto pool = names_.try_emplace(without_numbers(name), name).first;

		if (pool->second != name)
			pool->second = pool->first;
	}

	const std::string &of(const std::string &name) const
	{
		return names_.at(without_numbers(name));
	}

private:
	std::map<std::string, std::string> names_; // by pattern
};

} // namespace

std::vector<std::vector<std::string>> thread_groups(const Profile &profile)
{
	std::vector<std::vector<std::string>> groups;
	Pools commands, names;

	for (const ProfileThread &thread : profile.threads) {
		commands.add(thread.command);
		if (thread.name != thread.command)
			names.add(thread.name);
	}
	for (const ProfileThread &thread : profile.threads) {
		groups.push_back({commands.of(thread.command)});
		if (thread.name != thread.command)
			groups.back().push_back(names.of(thread.name));
	}
	return groups;
}

} // namespace nee
