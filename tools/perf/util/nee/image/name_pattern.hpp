/* SPDX-License-Identifier: GPL-2.0 */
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
	Plain,
	Exact
};

// A NAME as the user typed it.
class NamePattern {
public:
	NamePattern(std::string name, bool literal);

	// `generated` is as for plain_names().
	Fit fit(const Symbol &symbol, bool generated) const;

private:
	bool is_exactly(const Symbol &symbol) const;

	std::string name_;
	bool glob_;
	// Part of every symbol that fits, even mangled: most need no demangling.
	std::string key_;
};

// Collects the names that someone may have meant by one that does not exist.
class NearNames {
public:
	explicit NearNames(std::string_view wanted);

	void consider(const Symbol &symbol, bool generated);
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
