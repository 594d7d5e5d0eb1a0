/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_ELF_WRITER_HPP
#define PERF_NEE_IMAGE_ELF_WRITER_HPP

#include <string>
#include <string_view>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

struct NamedCode {
	std::string name;
	uint64_t offset;
	uint64_t size;
};

// An ELF file that has symbols and no code. Addresses equal file offsets.
std::string make_symbol_file(const std::vector<NamedCode> &symbols, std::string_view build_id);

// The image's file with a build id's section appended. Nothing in it moves.
std::string with_build_id(const ElfImage &image, std::string_view build_id);

} // namespace nee

#endif
