/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_ELF_WRITER_HPP
#define PERF_NEE_IMAGE_ELF_WRITER_HPP

#include <string>
#include <string_view>
#include <vector>

#include "nee/image/dwarf/line_writer.hpp"
#include "nee/image/elf.hpp"

namespace nee {

struct NamedCode {
	std::string name;
	uint64_t address;
	uint64_t size;
};

// Where code starts in the files that are made here.
constexpr uint64_t CODE_ADDRESS = PAGE_BYTES;

// Where a file stands among other code.
struct Linking {
	uint64_t address = 0; // of its first byte
	// What its code refers to outside it. objdump shows these names, and perf ignores them.
	std::vector<NamedCode> outside = {};
};

// An ELF file that has symbols and, if it is given, their code. The symbols and the lines are given
// by their offsets in it.
std::string make_symbol_file(const std::vector<NamedCode> &symbols, std::string_view build_id,
			     std::vector<SourceLine> lines = {}, std::string_view code = {},
			     const Linking &linking = {});
// One that has only unwind rules. They lie at the first multiple of 8 after the code.
std::string make_unwind_file(uint64_t code_size, const std::string &eh_frame);

// What to give a copy of an ELF file in place of what it has. An empty member changes nothing.
struct ElfEdits {
	std::string build_id;
	std::vector<NamedCode> symbols = {};
	std::string debug_link = {}; // the name of a separate debug file
	uint32_t debug_checksum = 0;
};

// Appends the new sections to `bytes`, which are the image's. Nothing in them moves.
std::string edit_elf(const ElfImage &image, std::string bytes, const ElfEdits &edits);

} // namespace nee

#endif
