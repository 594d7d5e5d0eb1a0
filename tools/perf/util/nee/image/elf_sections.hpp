/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_ELF_SECTIONS_HPP
#define PERF_NEE_IMAGE_ELF_SECTIONS_HPP

#include <gelf.h>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

struct Section : GElf_Shdr {
	Elf_Scn *handle;
	std::string_view name;

	bool executable() const { return sh_flags & SHF_EXECINSTR; }
	Elf_Data *data() const { return elf_getdata(handle, nullptr); }
};

// By their index.
std::vector<Section> sections_of(Elf *elf);

// Appends what the file's symbol tables define. The names point into the file.
void append_symbols(Elf *elf, std::vector<Symbol> &symbols);

} // namespace nee

#endif
