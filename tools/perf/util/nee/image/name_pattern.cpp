// SPDX-License-Identifier: GPL-2.0
#include "nee/image/name_pattern.hpp"

#include <algorithm>
#include <fnmatch.h>
#include <numeric>

#include "nee/base/text.hpp"
#include "nee/image/plain_names.hpp"

namespace nee {
namespace {

constexpr size_t SUGGESTIONS = 3;

// What a demangler writes that is not spelled out in a mangled name.
constexpr std::string_view ABBREVIATED =
	" std allocator basic_string string char_traits basic_istream istream basic_ostream "
	"ostream basic_iostream iostream operator new delete void bool char wchar_t short int "
	"long signed unsigned float double const volatile auto decltype anonymous namespace "
	"lambda ";

std::vector<std::string_view> words_of(std::string_view text)
{
	std::vector<std::string_view> words;
	for (size_t start = 0, at = 0; at <= text.size(); at++) {
		if (at < text.size() && (isalnum(uint8_t(text[at])) || text[at] == '_'))
			continue;
		if (at > start)
			words.push_back(text.substr(start, at - start));
		start = at + 1;
	}
	return words;
}

std::string key_of(std::string_view name, bool glob)
{
	std::string key;
	for (const std::string_view word : words_of(name.substr(0, name.find_first_of("(<[{@")))) {
		const std::string sought = glob ? std::string(word) : " " + std::string(word) + " ";
		if (word.size() > key.size() && !isdigit(word[0]) && !contains(ABBREVIATED, sought))
			key = word;
	}
	return key;
}

// Counts insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b)
{
	std::vector<size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
	std::iota(row.begin(), row.end(), 0);
	for (size_t i = 1; i <= a.size(); i++) {
		older.swap(old);
		old.swap(row);
		row[0] = i;
		for (size_t j = 1; j <= b.size(); j++) {
			row[j] = std::min(
				{old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1])});
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = std::min(row[j], older[j - 2] + 1);
		}
	}
	return row.back();
}

} // namespace

NamePattern::NamePattern(std::string name, bool literal)
	: name_(std::move(name)),
	  glob_(!literal && name_.find_first_of("*?[") != std::string::npos),
	  key_(key_of(name_, glob_))
{
}

bool NamePattern::is_exactly(const Symbol &symbol) const
{
	std::string_view rest = name_;
	if (!consume(rest, symbol.name))
		return false;
	return rest.empty() ||
	       ((consume(rest, "@@") || consume(rest, "@")) && rest == symbol.version);
}

Fit NamePattern::fit(const Symbol &symbol, bool generated) const
{
	if (is_exactly(symbol))
		return Fit::Exact;
	// A label may mark a table, so only its own name is trusted to mean code.
	if (symbol.kind == Symbol::Kind::Label || !contains(symbol.name, key_))
		return Fit::None;

	std::vector<std::string> names = plain_names(symbol.name, generated);
	if (std::find(names.begin(), names.end(), name_) != names.end())
		return Fit::Plain;
	if (!glob_)
		return Fit::None;
	names.emplace_back(symbol.name);
	const bool fits = std::any_of(names.begin(), names.end(), [&](const std::string &name) {
		return !fnmatch(name_.c_str(), name.c_str(), 0);
	});
	return fits ? Fit::Glob : Fit::None;
}

NearNames::NearNames(std::string_view wanted)
	: wanted_(lower_case(wanted)), tolerance_(wanted.size() < 6 ? 1 : 2)
{
	const auto words = words_of(std::string_view(wanted_).substr(0, wanted_.find('(')));
	if (!words.empty())
		last_word_ = words.back();
}

// One slip leaves the start or the end of the last word whole.
bool NearNames::may_hold_near_name(const std::string &symbol) const
{
	const std::string_view word = last_word_;
	const size_t half = word.empty() ? 0 : (word.size() - 1) / 2;
	return contains(symbol, word.substr(0, half)) ||
	       contains(symbol, word.substr(word.size() - half));
}

void NearNames::consider(const Symbol &symbol, bool generated)
{
	if (!may_hold_near_name(lower_case(symbol.name)))
		return;
	const std::vector<std::string> names = plain_names(symbol.name, generated);
	if (names.empty())
		return;
	const std::string name = lower_case(names.back());
	const size_t longer = std::max(name.size(), wanted_.size());
	const size_t surplus = longer - std::min(name.size(), wanted_.size());

	size_t rank = surplus <= tolerance_ ? edit_distance(name, wanted_) : SIZE_MAX;
	if (rank > tolerance_) {
		if (!contains(name, wanted_.substr(0, wanted_.find('('))))
			return;
		rank = tolerance_ + surplus;
	}
	ranked_.emplace(rank, names.back());
	if (ranked_.size() > SUGGESTIONS)
		ranked_.erase(std::prev(ranked_.end()));
}

std::vector<std::string> NearNames::best() const
{
	std::vector<std::string> names;
	for (const auto &[rank, name] : ranked_)
		names.push_back(name);
	return names;
}

std::string did_you_mean(const std::vector<std::string> &names)
{
	std::string text;
	for (const std::string &name : names)
		text += (text.empty() ? "; did you mean '" : " or '") + name + "'";
	return text + "?";
}

} // namespace nee
