/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Numbers the functions that the programmer wrote. The clones, inlined copies and tiers of one
 * function have one number, in every process.
 */
#ifndef PERF_NEE_PROBE_FUNCTION_TABLE_HPP
#define PERF_NEE_PROBE_FUNCTION_TABLE_HPP

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace nee {

struct CodeUnit;
struct Symbol;

constexpr size_t NO_FUNCTION = SIZE_MAX;

class FunctionTable {
public:
	// For a symbol at its address in the process. Numbers count up from zero.
	size_t number_of(const CodeUnit &unit, const Symbol &symbol);
	// For a name that stands as it is, such as a USDT probe's.
	size_t number_of(std::string_view name);
	// The shortest name that tells it from the others so far. Overloads need their parameters,
	// and the functions of scripts may need their files.
	const std::string &name_of(size_t number) const;

private:
	struct Function {
		const std::string *full_name;
		const std::pair<const std::string, size_t> *short_name;
	};

	size_t add(const std::string &full_name, const std::string &short_name);

	std::vector<Function> functions_;
	std::unordered_map<std::string, size_t> numbers_; // by full name
	std::unordered_map<std::string, size_t> users_;	  // how many have each short name
};

} // namespace nee

#endif
