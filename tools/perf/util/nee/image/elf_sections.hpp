/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_ELF_SECTIONS_HPP
#define PERF_NEE_IMAGE_ELF_SECTIONS_HPP

#include <cstring>
#include <gelf.h>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

struct Section : GElf_Shdr {
	Elf_Scn *handle;
	std::string_view name;

	bool executable() const { return sh_flags & SHF_EXECINSTR; }
	Range range() const { return {sh_addr, sh_addr + sh_size}; }
	Elf_Data *data() const { return elf_getdata(handle, nullptr); }
};

// By their index.
std::vector<Section> sections_of(Elf *elf);
// Null if there is none.
const Section *section_named(const std::vector<Section> &sections, std::string_view name);
// The contents of a section that ElfImage::handle() can read; empty if there is none.
std::string_view table_named(Elf *elf, std::string_view name);

// Zero unless it is all within `bytes`.
template <typename T>
T value_at(std::string_view bytes, uint64_t offset)
{
	T value{};
	if (offset <= bytes.size() && sizeof(T) <= bytes.size() - offset)
		memcpy(&value, bytes.data() + offset, sizeof(T));
	return value;
}

// Up to the next NUL, or the end of `bytes`.
std::string_view string_at(std::string_view bytes, uint64_t offset);

// Appends what the file's symbol tables define. The names point into the file.
void append_symbols(Elf *elf, std::vector<Symbol> &symbols);

} // namespace nee

#endif
