// SPDX-License-Identifier: GPL-2.0
#include "nee/image/needed_libraries.hpp"

#include "nee/image/elf_sections.hpp"

namespace nee {

NeededLibraries needed_libraries(const Fd &program)
{
	NeededLibraries needed{};
	elf_version(EV_CURRENT);
	const std::unique_ptr<Elf, int (*)(Elf *)> elf(
		elf_begin(program.get(), ELF_C_READ, nullptr), elf_end);
	if (!elf)
		return needed;
	for (const Section &section : sections_of(elf.get())) {
		if (section.sh_type != SHT_DYNAMIC)
			continue;
		GElf_Dyn entry;
		for (int index = 0; gelf_getdyn(section.data(), index, &entry); index++) {
			const auto text = [&] {
				const char *found =
					elf_strptr(elf.get(), section.sh_link, entry.d_un.d_val);
				return found ? found : "";
			};
			if (entry.d_tag == DT_NEEDED)
				needed.names.emplace_back(text());
			else if (entry.d_tag == DT_RPATH)
				needed.rpath = text();
			else if (entry.d_tag == DT_RUNPATH)
				needed.runpath = text();
		}
	}
	return needed;
}

} // namespace nee
