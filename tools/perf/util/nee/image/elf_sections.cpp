// SPDX-License-Identifier: GPL-2.0
#include "nee/image/elf_sections.hpp"

#include <algorithm>
#include <map>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr GElf_Versym VERSION_INDEX_MASK = 0x7fff;

// The versions of the symbols in .dynsym.
class Versions {
public:
	Versions(Elf *elf, const std::vector<Section> &sections)
	{
		for (const Section &section : sections) {
			if (section.sh_type == SHT_GNU_versym)
				indices_ = section.data();
			else if (section.sh_type == SHT_GNU_verdef)
				read_names(elf, section);
		}
	}

	std::string_view of(int symbol) const
	{
		GElf_Versym index;
		if (!gelf_getversym(indices_, symbol, &index))
			return {};
		const auto name = names_.find(index & VERSION_INDEX_MASK);
		return name == names_.end() ? std::string_view() : name->second;
	}

private:
	void read_names(Elf *elf, const Section &section)
	{
		GElf_Verdef version;
		GElf_Verdaux first;
		for (uint64_t at = 0; at < section.sh_size; at += version.vd_next) {
			if (!gelf_getverdef(section.data(), at, &version) ||
			    !gelf_getverdaux(section.data(), at + version.vd_aux, &first))
				break;
			const char *name = elf_strptr(elf, section.sh_link, first.vda_name);
			if (name && !(version.vd_flags & VER_FLG_BASE))
				names_[version.vd_ndx] = name;
			if (!version.vd_next)
				break;
		}
	}

	Elf_Data *indices_ = nullptr;
	std::map<GElf_Versym, std::string_view> names_;
};

std::optional<Symbol::Kind> kind_of(const GElf_Sym &symbol, const Section &section)
{
	if (!(section.sh_flags & SHF_ALLOC))
		return std::nullopt;
	const bool in_code =
		section.executable() && symbol.st_value - section.sh_addr < section.sh_size;
	switch (GELF_ST_TYPE(symbol.st_info)) {
	case STT_FUNC:
		return in_code ? Symbol::Kind::Code : Symbol::Kind::Data;
	case STT_NOTYPE:
		return in_code ? Symbol::Kind::Label : Symbol::Kind::Data;
	case STT_GNU_IFUNC:
		return Symbol::Kind::Indirect;
	case STT_OBJECT:
	case STT_TLS:
		return Symbol::Kind::Data;
	default:
		return std::nullopt;
	}
}

// .symtab spells a version into the name, as in memcpy@@GLIBC_2.14.
void split_version(Symbol &symbol)
{
	const size_t at = symbol.name.find('@');
	if (at == std::string_view::npos)
		return;
	symbol.version = symbol.name.substr(at + 1);
	consume(symbol.version, "@");
	symbol.name = symbol.name.substr(0, at);
}

} // namespace

std::vector<Section> sections_of(Elf *elf)
{
	std::vector<Section> sections;
	Section section{};
	size_t names = 0;
	elf_getshdrstrndx(elf, &names);
	while ((section.handle = elf_getscn(elf, sections.size())) &&
	       gelf_getshdr(section.handle, &section)) {
		const char *name = elf_strptr(elf, names, section.sh_name);
		section.name = name ? name : "";
		sections.push_back(section);
	}
	return sections;
}

const Section *section_named(const std::vector<Section> &sections, std::string_view name)
{
	const auto found =
		std::find_if(sections.begin(), sections.end(),
			     [&](const Section &section) { return section.name == name; });
	return found == sections.end() ? nullptr : &*found;
}

std::string_view table_named(Elf *elf, std::string_view name)
{
	const std::vector<Section> sections = sections_of(elf);
	const Section *section = section_named(sections, name);
	const Elf_Data *data = section ? section->data() : nullptr;
	if (!data || !data->d_buf)
		return {};
	return {static_cast<const char *>(data->d_buf), data->d_size};
}

std::string_view string_at(std::string_view bytes, uint64_t offset)
{
	bytes.remove_prefix(std::min(offset, bytes.size()));
	return bytes.substr(0, bytes.find('\0'));
}

void append_symbols(Elf *elf, std::vector<Symbol> &symbols)
{
	const std::vector<Section> sections = sections_of(elf);
	const Versions versions(elf, sections);
	for (const Section &table : sections) {
		if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM)
			continue;
		Elf_Data *entries = table.data();
		GElf_Sym entry;
		for (int index = 1; gelf_getsym(entries, index, &entry); index++) {
			if (entry.st_shndx >= sections.size())
				continue;
			const auto kind = kind_of(entry, sections[entry.st_shndx]);
			const char *name = elf_strptr(elf, table.sh_link, entry.st_name);
			if (!kind || !name || !*name)
				continue;
			Symbol symbol{name, {}, entry.st_value, entry.st_size, *kind};
			if (table.sh_type == SHT_DYNSYM)
				symbol.version = versions.of(index);
			else
				split_version(symbol);
			symbols.push_back(symbol);
		}
	}
}

} // namespace nee
