// SPDX-License-Identifier: GPL-2.0
#include "nee/image/jit_object.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "nee/arch/x86_64/elf_machine.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

// Names can share their bytes, but not without end.
constexpr size_t NAME_BYTES_PER_BYTE = 8;

} // namespace

Result<std::vector<JitFunction>> functions_in_object(std::string bytes)
{
	elf_version(EV_CURRENT);
	const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_memory(bytes.data(), bytes.size()),
							   elf_end);
	GElf_Ehdr header;
	if (!elf || !gelf_getehdr(elf.get(), &header))
		return fail("it is not an ELF file");
	if (header.e_machine != arch::ELF_MACHINE)
		return fail("it is not for %s", arch::ELF_MACHINE_NAME);

	const std::vector<Section> sections = sections_of(elf.get());
	const auto table = std::find_if(sections.begin(), sections.end(),
					[](const Section &s) { return s.sh_type == SHT_SYMTAB; });
	Elf_Data *symbols = table == sections.end() ? nullptr : table->data();
	if (!symbols)
		return fail("it has no symbol table, or is truncated");

	std::vector<JitFunction> functions;
	size_t name_bytes = 0, code_bytes = 0;
	GElf_Sym symbol;
	for (int index = 1; gelf_getsym(symbols, index, &symbol); index++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_shndx ||
		    symbol.st_shndx >= sections.size())
			continue;
		const uint64_t base =
			header.e_type == ET_REL ? sections[symbol.st_shndx].sh_addr : 0;
		const uint64_t start = base + symbol.st_value;
		const uint64_t end = start + std::max<uint64_t>(symbol.st_size, 1);
		const char *name = elf_strptr(elf.get(), table->sh_link, symbol.st_name);
		if (!name || end < start)
			return fail("its symbol %d is damaged", index);
		name_bytes += strlen(name);
		if (name_bytes > bytes.size() * NAME_BYTES_PER_BYTE)
			return fail("its names are longer than it can hold");
		functions.push_back({{start, end}, name});

		const Section &text = sections[symbol.st_shndx];
		const uint64_t offset = text.sh_offset + (start - text.sh_addr);
		if (text.sh_type == SHT_PROGBITS && offset < bytes.size() &&
		    symbol.st_size <= std::min(bytes.size() - offset, bytes.size() - code_bytes)) {
			functions.back().code = bytes.substr(offset, symbol.st_size);
			code_bytes += symbol.st_size;
		}
	}
	return functions;
}

} // namespace nee
