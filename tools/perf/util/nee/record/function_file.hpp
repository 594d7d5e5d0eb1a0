/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_FUNCTION_FILE_HPP
#define PERF_NEE_RECORD_FUNCTION_FILE_HPP

#include <string>
#include <vector>

#include "nee/env/environment.hpp"
#include "nee/image/elf_writer.hpp"

namespace nee {

// An ELF file in the making, which holds the generated functions that samples have touched.
// Either all of them come with their code, for perf annotate, or none does.
class FunctionFile {
public:
	// The units must outlive this. They are one function, under one symbol, and follow each
	// other from the offset that is returned.
	uint64_t add(const std::vector<const CodeUnit *> &pieces);
	bool empty() const { return symbols_.empty(); }
	std::string bytes(std::string_view build_id) const;

	static bool has_code(const CodeUnit &function);

private:
	std::vector<NamedCode> symbols_;
	std::vector<SourceLine> lines_;
	std::string code_;
	uint64_t next_offset_ = CODE_ADDRESS;
};

} // namespace nee

#endif
