/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How a name that a user typed is compared with symbols: as the symbol itself, as a name in the
 * source, as the end of one, or as a glob. Also the suggestions for a name that fits nothing.
 */
#ifndef PERF_NEE_IMAGE_NAME_PATTERN_HPP
#define PERF_NEE_IMAGE_NAME_PATTERN_HPP

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

// How a name fits a symbol; the later, the closer.
enum class Fit : uint8_t {
	None,
	Glob,
	Standard,    // like Unqualified, but in the language's standard library
	Unqualified, // the end of its name, after a namespace, class or package
	Plain,	     // its name as a programmer writes it
	Exact	     // the symbol itself
};

// Gives the names that a programmer would type for a generated function, the shortest last.
// It is null for a symbol in a file.
using Namer = std::vector<std::string> (*)(std::string_view name);

// A NAME as the user typed it.
class NamePattern {
public:
	NamePattern(std::string name, bool literal);

	// A clone or a thunk fits as its function does.
	Fit fit(const Symbol &symbol, Namer naming = nullptr) const;
	// The same for a function's symbol that has no suffix.
	Fit fit_function(std::string_view symbol, Namer naming = nullptr) const;
	bool is_exactly(const Symbol &symbol) const;
	// Whether it is a glob that the text itself fits.
	bool covers(std::string_view text) const;

	bool is_glob() const { return glob_; }
	// Part of every symbol that fits, even mangled, so that most need no demangling.
	const std::string &key() const { return key_; }
	// The identifier that DWARF names a function by: `put` in box<int>::put(char).
	std::string last_word() const;

private:
	std::string name_;
	bool glob_;
	std::string key_;
};

// Collects the names that someone may have meant by one that does not exist.
class NearNames {
public:
	explicit NearNames(std::string_view wanted);

	void consider(const Symbol &symbol, Namer naming = nullptr);
	// At most three, the nearest first.
	std::vector<std::string> best() const;

private:
	bool may_hold_near_name(const std::string &symbol) const;

	std::string wanted_;
	std::string last_word_;
	size_t tolerance_;
	std::set<std::pair<size_t, std::string>> ranked_;
};

// The end of a message that offers `names`.
std::string did_you_mean(const std::vector<std::string> &names);

} // namespace nee

#endif
