// SPDX-License-Identifier: GPL-2.0
#include "nee/image/elf_writer.hpp"

#include <algorithm>
#include <cstring>
#include <gelf.h>

#include "nee/arch/x86_64/elf_machine.hpp"
#include "nee/base/address_map.hpp"

namespace nee {
namespace {

constexpr uint64_t ALIGNMENT = 8;
constexpr const char *BUILD_ID_SECTION = ".note.gnu.build-id";
constexpr const char *DEBUG_LINK_SECTION = ".gnu_debuglink";
constexpr const char *SYMBOL_SECTION = ".symtab";

uint32_t add_string(std::string &table, std::string_view text)
{
	uint32_t offset = table.size();

	table.append(text).push_back('\0');
	return offset;
}

template <typename T>
void append_struct(std::string &bytes, const T &value)
{
	bytes.append(reinterpret_cast<const char *>(&value), sizeof(value));
}

// A file that grows at its end. libelf's writer would clear the bytes that lie
// in no section, which a loader may have used.
struct GrowingFile {
	std::string bytes;
	std::vector<Elf64_Shdr> sections = {Elf64_Shdr{}};
	std::string names{'\0'};

	Elf64_Shdr &add(const char *name, uint32_t type, std::string_view content)
	{
		Elf64_Shdr &section = sections.emplace_back();

		section.sh_name = add_string(names, name);
		section.sh_type = type;
		section.sh_offset = align();
		section.sh_size = content.size();
		section.sh_addralign = type == SHT_NOTE ? sizeof(Elf64_Word) : 1;
		bytes += content;
		return section;
	}

	void add_build_id(std::string_view build_id)
	{
		std::string note;

		append_struct(note, Elf64_Nhdr{sizeof(ELF_NOTE_GNU), Elf64_Word(build_id.size()),
					       NT_GNU_BUILD_ID});
		add_string(note, ELF_NOTE_GNU);
		add(BUILD_ID_SECTION, SHT_NOTE, note.append(build_id));
	}

	void add_debug_link(std::string name, uint32_t checksum)
	{
		name.resize((name.size() + sizeof(checksum)) & -sizeof(checksum));
		append_struct(name, checksum);
		add(DEBUG_LINK_SECTION, SHT_PROGBITS, name);
	}

	void add_lines(const LineSections &dwarf)
	{
		add(".debug_abbrev", SHT_PROGBITS, dwarf.abbreviations);
		add(".debug_info", SHT_PROGBITS, dwarf.units);
		add(".debug_line", SHT_PROGBITS, dwarf.lines);
	}

	// Leaves out those that lie in no section of code.
	void add_symbols(const std::vector<NamedCode> &symbols, const Linking &linking = {})
	{
		std::string strings(1, '\0'), table(sizeof(Elf64_Sym), '\0');
		AddressMap<uint16_t> code;

		for (size_t i = 0; i < std::min<size_t>(sections.size(), SHN_LORESERVE); i++) {
			const Elf64_Shdr &section = sections[i];

			if (section.sh_flags & SHF_EXECINSTR && section.sh_size)
				code.assign({section.sh_addr, section.sh_addr + section.sh_size},
					    i);
		}
		for (const NamedCode &symbol : symbols) {
			const uint64_t address = linking.address + symbol.address;

			if (const auto *section = code.find(address))
				append_struct(table, Elf64_Sym{add_string(strings, symbol.name),
							       ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
							       STV_DEFAULT, section->value, address,
							       symbol.size});
		}
		for (const NamedCode &symbol : linking.outside)
			append_struct(table, Elf64_Sym{add_string(strings, symbol.name),
						       ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE),
						       STV_DEFAULT, SHN_ABS, symbol.address, 0});
		add(".strtab", SHT_STRTAB, strings);
		Elf64_Shdr &symtab = add(SYMBOL_SECTION, SHT_SYMTAB, table);

		symtab.sh_link = sections.size() - 2;
		symtab.sh_info = 1;
		symtab.sh_entsize = sizeof(Elf64_Sym);
	}

	// Adds the sections' names and their headers.
	std::string finish(Elf64_Ehdr header)
	{
		// It holds its own name too.
		add(".shstrtab", SHT_STRTAB, names + ".shstrtab" + '\0');
		header.e_shoff = align();
		header.e_shentsize = sizeof(Elf64_Shdr);
		header.e_shnum = sections.size();
		header.e_shstrndx = sections.size() - 1;
		for (const Elf64_Shdr &section : sections)
			append_struct(bytes, section);
		memcpy(bytes.data(), &header, sizeof(header));
		return std::move(bytes);
	}

	uint64_t align()
	{
		bytes.resize((bytes.size() + ALIGNMENT - 1) & -ALIGNMENT);
		return bytes.size();
	}
};

// Writes the headers and the .text of a file with one segment, which has `size` bytes.
Elf64_Ehdr start_file(GrowingFile &file, uint64_t address, uint64_t size, std::string_view code)
{
	Elf64_Ehdr header = {};

	memcpy(header.e_ident, ELFMAG, SELFMAG);
	header.e_ident[EI_CLASS] = ELFCLASS64;
	header.e_ident[EI_DATA] = ELFDATA2LSB;
	header.e_version = header.e_ident[EI_VERSION] = EV_CURRENT;
	header.e_type = ET_DYN;
	header.e_machine = arch::ELF_MACHINE;
	header.e_phoff = header.e_ehsize = sizeof(header);
	header.e_phentsize = sizeof(Elf64_Phdr);
	header.e_phnum = 1;
	append_struct(file.bytes, header);
	append_struct(file.bytes, Elf64_Phdr{PT_LOAD, PF_R | PF_X, 0, address, address,
					     code.empty() ? 0 : size, size, 1});
	if (!code.empty())
		file.bytes.resize(CODE_ADDRESS);

	Elf64_Shdr &text = file.add(".text", code.empty() ? SHT_NOBITS : SHT_PROGBITS, code);

	text.sh_flags = SHF_ALLOC | SHF_EXECINSTR;
	text.sh_offset = code.empty() ? 0 : CODE_ADDRESS;
	text.sh_addr = address + text.sh_offset;
	text.sh_size = size - text.sh_offset;
	return header;
}

} // namespace

std::string make_symbol_file(const std::vector<NamedCode> &symbols, std::string_view build_id,
			     std::vector<SourceLine> lines, std::string_view code,
			     const Linking &linking)
{
	uint64_t end = 0;

	for (const NamedCode &symbol : symbols)
		end = std::max(end, symbol.address + symbol.size);

	GrowingFile file;
	const Elf64_Ehdr header = start_file(file, linking.address, end, code);

	file.add_symbols(symbols, linking);
	for (SourceLine &line : lines)
		line.address += linking.address;
	if (!lines.empty())
		file.add_lines(write_line_table(lines, linking.address + end));
	file.add_build_id(build_id);
	return file.finish(header);
}

std::string make_unwind_file(uint64_t code_size, const std::string &eh_frame)
{
	const uint64_t end = CODE_ADDRESS + code_size;
	GrowingFile file;
	const Elf64_Ehdr header = start_file(file, 0, end, {});
	Elf64_Shdr &rules = file.add(".eh_frame", SHT_PROGBITS, eh_frame);

	rules.sh_flags = SHF_ALLOC;
	rules.sh_addr = (end + ALIGNMENT - 1) & -ALIGNMENT;
	return file.finish(header);
}

std::string edit_elf(const ElfImage &image, std::string bytes, const ElfEdits &edits)
{
	Elf *elf = image.handle();
	GrowingFile file{std::move(bytes)};
	GElf_Ehdr header = {};

	gelf_getehdr(elf, &header);
	for (Elf_Scn *next = elf_nextscn(elf, nullptr); next; next = elf_nextscn(elf, next)) {
		Elf64_Shdr &section = file.sections.emplace_back();

		gelf_getshdr(next, &section);
		const char *found = elf_strptr(elf, header.e_shstrndx, section.sh_name);
		std::string name = found ? found : "";

		// What is replaced keeps its place, since sections refer to each other by number.
		if ((name == BUILD_ID_SECTION && !edits.build_id.empty()) ||
		    (name == SYMBOL_SECTION && !edits.symbols.empty()) ||
		    (name == DEBUG_LINK_SECTION && !edits.debug_link.empty())) {
			name.insert(0, ".original");
			section.sh_type = SHT_PROGBITS;
		}
		section.sh_name = add_string(file.names, name);
	}
	if (!edits.symbols.empty())
		file.add_symbols(edits.symbols);
	if (!edits.debug_link.empty())
		file.add_debug_link(edits.debug_link, edits.debug_checksum);
	if (!edits.build_id.empty())
		file.add_build_id(edits.build_id);
	return file.finish(header);
}

} // namespace nee
