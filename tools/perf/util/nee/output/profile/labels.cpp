// SPDX-License-Identifier: GPL-2.0
#include "nee/output/profile/labels.hpp"

#include <algorithm>
#include <cctype>

#include "nee/base/text.hpp"
#include "nee/output/columns.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;

bool is_word(char c)
{
	return isalnum(uint8_t(c)) || c == '_' || c == '$';
}

size_t closing_bracket(std::string_view text, size_t open)
{
	const char close = text[open] == '<' ? '>' : ')';

	for (size_t at = open, depth = 0; at < text.size(); at++) {
		depth += text[at] == text[open];
		if (text[at] == close && !--depth)
			return at;
	}
	return NOWHERE;
}

// Only brackets that follow a word: Rust's "<T as Trait>::f" and Go's "pkg.(*T).f" stay.
std::string without_arguments(std::string_view name)
{
	std::string bare;

	for (size_t at = 0; at < name.size(); at++) {
		const size_t symbol = bare.rfind("operator");
		const bool after_word = !bare.empty() && is_word(bare.back());
		// The first brackets after "operator" are its name.
		const bool follows_name = symbol != NOWHERE && !after_word
						  ? name[at] == '('
						  : after_word && !ends_with(bare, "operator");

		if (!follows_name || (name[at] != '<' && name[at] != '(')) {
			bare += name[at];
			continue;
		}
		at = closing_bracket(name, at);
		if (at == NOWHERE)
			return std::string(name);
	}
	return ends_with(bare, " const") ? bare.substr(0, bare.rfind(' ')) : bare;
}

// The last scope of a name from C++ or Rust, and one more if it is in a lambda.
std::string without_namespaces(const std::string &name)
{
	size_t start = name.size();

	for (int scopes = contains(name, "{") ? 3 : 2; scopes; scopes--) {
		start = start ? name.rfind("::", start - 1) : NOWHERE;
		if (start == NOWHERE)
			return name;
	}
	return name.substr(start + 2);
}

} // namespace

std::string bare_name(std::string_view name)
{
	constexpr std::string_view UNNAMED = "(anonymous namespace)::";
	std::string bare = without_arguments(name);

	for (size_t at; (at = bare.find(UNNAMED)) != NOWHERE;)
		bare.erase(at, UNNAMED.size());
	// An instance of a C++ template starts with its return type.
	if (contains(name, ">(") && !contains(bare, "operator") && !contains(bare, "<"))
		bare.erase(0, bare.rfind(' ') + 1);
	return bare;
}

std::string short_name(std::string_view name)
{
	std::string bare = bare_name(name);

	if (contains(bare, "::"))
		return contains(bare, " ") ? bare : without_namespaces(bare);
	const size_t method = bare.rfind('.');

	if (method == NOWHERE || !method || !is_word(bare[0]) || contains(bare, " "))
		return bare;
	if (const size_t slash = bare.rfind('/', std::min(method, bare.find_first_of("[:")));
	    slash != NOWHERE && !contains(bare, "$"))
		return bare.substr(slash + 1);
	// Java's packages are in lower case, and its classes are not.
	const size_t type = bare.rfind('.', method - 1);
	const bool in_package =
		type != NOWHERE && type != bare.find('.') && isupper(uint8_t(bare[type + 1]));

	return in_package ? bare.substr(type + 1) : bare;
}

std::string amount_text(const ProfileEvent &event, uint64_t period)
{
	return event.is_clock && period ? duration_text(period) : std::to_string(period);
}

std::string difference_text(const ProfileEvent &event, int64_t difference)
{
	if (!difference)
		return "0";
	return (difference < 0 ? "-" : "+") + amount_text(event, std::abs(difference));
}

} // namespace nee
