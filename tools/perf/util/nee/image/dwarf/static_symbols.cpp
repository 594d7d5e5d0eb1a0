// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/static_symbols.hpp"

#include "nee/base/text.hpp"
#include "nee/image/dwarf/debug_info.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {

StaticSymbols::StaticSymbols(const ElfImage &image)
{
	read_symbols((image.debug_file() ? *image.debug_file() : image).handle());
	if (image.debug_info())
		read_units(*image.debug_info());
}

void StaticSymbols::read_symbols(Elf *elf)
{
	for (const Section &table : sections_of(elf)) {
		Source current = GLOBAL;
		GElf_Sym entry;
		for (int index = 1;
		     table.sh_type == SHT_SYMTAB && gelf_getsym(table.data(), index, &entry);
		     index++) {
			const char *name = elf_strptr(elf, table.sh_link, entry.st_name);
			if (!name)
				continue;
			// Linkers make hidden symbols local, although every source file sees them.
			// ld lists them after a file with no name, and others keep their
			// visibility.
			if (GELF_ST_TYPE(entry.st_info) == STT_FILE) {
				current = *name ? index : GLOBAL;
				const auto [known, is_new] =
					sources_.try_emplace(base_name(name), index);
				if (!is_new)
					known->second = UNKNOWN;
				continue;
			}
			const bool is_static = GELF_ST_BIND(entry.st_info) == STB_LOCAL &&
					       GELF_ST_VISIBILITY(entry.st_other) == STV_DEFAULT;
			const auto source = is_static ? current : GLOBAL;
			if (entry.st_shndx != SHN_UNDEF)
				values_[{source, name}] = entry.st_value;
			if (source != GLOBAL && GELF_ST_TYPE(entry.st_info) == STT_FUNC)
				functions_[entry.st_value] = {entry.st_value + entry.st_size,
							      source};
		}
	}
}

void StaticSymbols::read_units(const DebugInfo &debug_info)
{
	for (Dwarf_Die unit : debug_info.units()) {
		const char *name = dwarf_diename(&unit);
		const auto source = sources_.find(base_name(name ? name : ""));
		if (!name || source == sources_.end() || source->second == UNKNOWN)
			continue;
		Dwarf_Addr base, start, end;
		for (ptrdiff_t next = 0;
		     (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
			units_.try_emplace(start, Code{end, source->second});
	}
}

std::optional<uint64_t> StaticSymbols::seen_from(uint64_t address, std::string_view name) const
{
	for (const auto *ranges : {&functions_, &units_}) {
		auto code = ranges->upper_bound(address);
		if (code == ranges->begin() || address >= (--code)->second.end)
			continue;
		for (const auto source : {code->second.source, GLOBAL}) {
			if (const auto value = values_.find({source, name}); value != values_.end())
				return value->second;
		}
	}
	return std::nullopt;
}

} // namespace nee
