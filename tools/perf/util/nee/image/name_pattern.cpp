// SPDX-License-Identifier: GPL-2.0
#include "nee/image/name_pattern.hpp"

#include <algorithm>
#include <fnmatch.h>
#include <numeric>

#include "nee/base/text.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/image/symbol_origin.hpp"

namespace nee {
namespace {

constexpr size_t SUGGESTIONS = 3;

// What a demangler writes that is not spelled out in a mangled name.
constexpr std::string_view ABBREVIATED =
	" std allocator basic_string string char_traits basic_istream istream basic_ostream "
	"ostream basic_iostream iostream operator new delete void bool char wchar_t short int "
	"long signed unsigned float double const volatile auto decltype anonymous namespace "
	"lambda u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64 str as impl for dyn "
	"mut closure ";

std::vector<std::string> names_of(std::string_view symbol, Namer naming)
{
	return naming ? naming(symbol) : plain_names(symbol);
}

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

// Whether `name` is `end` with a namespace, a class or a Go package before it.
bool is_qualified(std::string_view name, std::string_view end)
{
	if (!ends_with(name, end))
		return false;
	name.remove_suffix(end.size());
	return ends_with(name, "::") || ends_with(name, ".") || ends_with(name, "/");
}

// The import paths of Go's own packages have no domain.
bool is_standard(std::string_view name)
{
	consume(name, "<");
	for (const char *space : {"std::", "__gnu_cxx::", "__cxxabiv1::", "core::", "alloc::"}) {
		if (starts_with(name, space))
			return true;
	}
	const size_t slash = name.find('/');
	return !contains(name, "::") && !starts_with(name, "main.") &&
	       (slash == name.npos || slash < name.find('.'));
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

Fit NamePattern::fit(const Symbol &symbol, Namer naming) const
{
	if (is_exactly(symbol))
		return Fit::Exact;
	// A label may mark a table, so only its own name is trusted to mean code.
	if (symbol.kind == Symbol::Kind::Label || !contains(symbol.name, key_))
		return Fit::None;

	if (naming)
		return fit_function(symbol.name, naming);
	const SymbolOrigin origin = origin_of(symbol.name);
	const auto fit = origin.takes_calls() ? fit_function(origin.function) : Fit::None;
	return fit == Fit::None && covers(symbol.name) ? Fit::Glob : fit;
}

Fit NamePattern::fit_function(std::string_view symbol, Namer naming) const
{
	if (!contains(symbol, key_))
		return Fit::None;
	// The commonest glob, on the most symbols.
	if (glob_ && name_ == "*")
		return Fit::Glob;

	std::vector<std::string> names = names_of(symbol, naming);
	const bool standard =
		is_standard(!names.empty() && contains(names.back(), "::") ? names.back() : symbol);
	names.emplace_back(symbol);
	auto fit = Fit::None;
	for (const std::string &name : names) {
		if (name == name_)
			return Fit::Plain;
		if (!naming && is_qualified(name, name_))
			fit = standard ? Fit::Standard : Fit::Unqualified;
		else if (fit == Fit::None && covers(name))
			fit = Fit::Glob;
	}
	return fit;
}

std::string NamePattern::last_word() const
{
	if (const size_t at = name_.find("operator"); at != name_.npos)
		return std::string(words_of(std::string_view(name_).substr(at)).front());
	// What is in brackets is parameters, template arguments or a receiver.
	std::string outside;
	int depth = 0;
	for (const char letter : name_.substr(0, name_.find('@'))) {
		depth += contains("(<[{", {&letter, 1});
		outside += depth ? ' ' : letter;
		depth -= depth && contains(")>]}", {&letter, 1});
	}
	std::vector<std::string_view> words = words_of(outside);
	while (!words.empty() && (words.back() == "const" || words.back() == "volatile"))
		words.pop_back();
	return words.empty() ? "" : std::string(words.back());
}

bool NamePattern::covers(std::string_view text) const
{
	return glob_ && !fnmatch(name_.c_str(), std::string(text).c_str(), 0);
}

NearNames::NearNames(std::string_view wanted)
	: wanted_(lower_case(wanted)), tolerance_(wanted.size() < 6 ? 1 : 2)
{
	const auto words = words_of(std::string_view(wanted_).substr(0, wanted_.find('(')));
	if (!words.empty())
		last_word_ = words.back();
}

// A quick test before demangling: one typo leaves either half of the last word as it was.
bool NearNames::may_hold_near_name(const std::string &symbol) const
{
	const std::string_view word = last_word_;
	const size_t half = word.empty() ? 0 : (word.size() - 1) / 2;
	return contains(symbol, word.substr(0, half)) ||
	       contains(symbol, word.substr(word.size() - half));
}

void NearNames::consider(const Symbol &symbol, Namer naming)
{
	if (!may_hold_near_name(lower_case(symbol.name)))
		return;
	const SymbolOrigin origin =
		naming ? SymbolOrigin{std::string(symbol.name)} : origin_of(symbol.name);
	const std::vector<std::string> names = names_of(origin.function, naming);
	if (names.empty() || !origin.takes_calls())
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
