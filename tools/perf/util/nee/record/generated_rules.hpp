/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_GENERATED_RULES_HPP
#define PERF_NEE_RECORD_GENERATED_RULES_HPP

#include <map>
#include <unordered_map>

#include "nee/env/environment.hpp"
#include "nee/image/dwarf/unwind.hpp"

namespace nee {

// The unwind rules of generated functions, as small ELF files for libdw. Rules are relative to
// their code, so functions with the same rules share a file, as all of Python's do.
class GeneratedRules {
public:
	// Each takes a mapping. Past this many, frame pointers are followed.
	static constexpr size_t MAX_FILES = 10000;

	// The unit must outlive this.
	CodePlace place_of(const CodeUnit &function, uint64_t address);

private:
	using File = std::shared_ptr<const ElfImage>;

	File make_file(const CodeUnit &function);

	std::unordered_map<const CodeUnit *, File> by_function_;
	std::map<std::pair<uint64_t, std::string>, File> by_rules_; // and the size of the code
};

} // namespace nee

#endif
