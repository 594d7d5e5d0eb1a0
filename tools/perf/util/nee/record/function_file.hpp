/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An ELF file in the making, which holds the generated functions that samples have touched. Either
 * all of them come with their code, for perf annotate, or none does.
 *
 * The functions are packed together, so the distances in their calls, jumps and operands would
 * lead to the wrong places. The file is therefore linked just below the code's real addresses, and
 * each distance that leaves its function is changed to reach the real target, which gets a symbol.
 * A short jump cannot reach so far. It lands in a margin beside its function, on such a symbol.
 */
#ifndef PERF_NEE_RECORD_FUNCTION_FILE_HPP
#define PERF_NEE_RECORD_FUNCTION_FILE_HPP

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "nee/env/environment.hpp"
#include "nee/image/elf_writer.hpp"

namespace nee {

class FunctionFile {
public:
	using Pieces = std::vector<const CodeUnit *>;
	// The name of what a function refers to at an address; or empty.
	using Namer = std::function<std::string(uint64_t)>;

	// The units must outlive this. They are one function, under one symbol, and follow each
	// other from the offset that is returned.
	uint64_t add(const Pieces &pieces, const Namer &name_at);
	std::string bytes(std::string_view build_id) const;

	static bool has_code(const CodeUnit &function);
	// Functions can share a file if this is the same for them.
	static uint64_t group_of(const Pieces &pieces);

private:
	// A distance of 32 bits. Both places are offsets in the file.
	struct FarReference {
		uint64_t field, instruction_end;
		uint64_t target; // a real address
	};

	uint64_t link_address(uint64_t size) const;

	std::vector<NamedCode> symbols_;
	std::vector<SourceLine> lines_;
	std::string code_;
	uint64_t next_offset_ = CODE_ADDRESS;
	std::vector<FarReference> references_;
	std::map<uint64_t, std::string> targets_; // their names, by real address
	uint64_t lowest_ = UINT64_MAX;		  // of the real addresses of their functions
};

} // namespace nee

#endif
