// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/slots.hpp"

#include "nee/arch/x86_64/relocations.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {

void for_each_slot(const ElfImage &elf, const std::function<void(const Slot &)> &visit)
{
	const std::vector<Section> sections = sections_of(elf.handle());
	for (const Section &section : sections) {
		if (section.sh_type != SHT_RELA || !(section.sh_flags & SHF_ALLOC) ||
		    section.sh_link >= sections.size())
			continue;
		const Section &symbols = sections[section.sh_link];
		Elf_Data *entries = section.data();
		GElf_Rela entry;
		for (int index = 0; gelf_getrela(entries, index, &entry); index++) {
			const uint32_t type = GELF_R_TYPE(entry.r_info);
			const uint64_t addend = entry.r_addend;
			if (type == arch::RELOCATION_RELATIVE)
				visit({Slot::Kind::Pointer, entry.r_offset, addend, {}});
			if (type == arch::RELOCATION_RESOLVED)
				visit({Slot::Kind::Resolved, entry.r_offset, addend, {}});
			GElf_Sym symbol;
			if ((type != arch::RELOCATION_PLT_SLOT &&
			     type != arch::RELOCATION_GOT_SLOT) ||
			    !gelf_getsym(symbols.data(), GELF_R_SYM(entry.r_info), &symbol))
				continue;
			if (const char *name =
				    elf_strptr(elf.handle(), symbols.sh_link, symbol.st_name))
				visit({Slot::Kind::Import, entry.r_offset, 0, name,
				       GELF_ST_TYPE(symbol.st_info) == STT_FUNC});
		}
	}
}

} // namespace nee
