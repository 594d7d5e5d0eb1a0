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

// An ELF file that has symbols and no code. Addresses equal file offsets.
std::string make_symbol_file(const std::vector<NamedCode> &symbols, std::string_view build_id,
			     const std::vector<SourceLine> &lines = {});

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
