/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_GENERATED_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_GENERATED_CODE_HPP

#include <map>

#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/runtime.hpp"

namespace nee {

// The live functions of one source. Each change is added to the findings.
class GeneratedCode {
public:
	static constexpr size_t MAX_FUNCTIONS = 4000000;

	// Ends the life of every function that it overlaps. False past the limit.
	bool add(const CodeRef &function, Findings &findings);
	// The same for the next function of a perf map or jitdump, once its runtime has seen it.
	CodeRef add_listed(const Process &process, CodeUnit function, Findings &findings);
	// Does nothing if it has gone already.
	void remove(const CodeRef &function, Findings &findings);
	// Call it after adding. It reloads the mappings if they may be older than the code.
	void drop_unmapped(Process &process, Findings &findings);

	// Null if none starts there.
	CodeRef at(uint64_t address) const;
	void for_each(const Environment::Visitor &visit) const;

private:
	// The functions that start within a few pages. A map's node for each function
	// would add a fifth to the tool's memory.
	using Bucket = std::vector<CodeRef>;

	const CodeUnit *first_from(uint64_t address) const;
	const CodeUnit *last_before(uint64_t address) const;
	void drop(const Range &starts, Findings &findings);
	std::vector<Range> holes_with_code(const Process &process) const;

	// By address, and none is empty. No two functions overlap.
	std::map<uint64_t, Bucket> buckets_;
	ListingHistory history_;
	size_t count_ = 0;
	uint64_t mappings_version_ = 0;
	bool grown_ = false;
	bool overflowed_ = false;
};

// Gives a generated function its `copy`, from memory, unless it has one or is no code.
void copy_function(const Process &process, const CodeUnit &unit);
// Whether two readings of a function's first bytes differ by no more than relocation.
bool is_same_code(std::string_view before, std::string_view now);
// Whether a function's first bytes are what an allocator leaves: zeros or a pointer.
bool looks_freed(const Process &process, std::string_view bytes);

} // namespace nee

#endif
