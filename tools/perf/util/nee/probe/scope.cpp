// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/scope.hpp"

#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/name_pattern.hpp"

namespace nee {
namespace {

// The value of such a symbol is no address.
bool is_thread_local(const ElfImage *image, const Symbol &wanted)
{
	for (const Section &section :
	     image ? sections_of(image->handle()) : std::vector<Section>()) {
		GElf_Sym symbol;
		const bool is_table =
			section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM;
		for (int index = 0; is_table && gelf_getsym(section.data(), index, &symbol);
		     index++) {
			if (GELF_ST_TYPE(symbol.st_info) == STT_TLS &&
			    symbol.st_shndx != SHN_UNDEF && symbol.st_value == wanted.address &&
			    symbol.st_size == wanted.size)
				return true;
		}
	}
	return false;
}

Result<std::optional<Symbol>> find_in(const CodeUnit &unit, std::string_view name)
{
	const NamePattern pattern(std::string(name), true);
	const ElfImage *image = unit.source->elf.get();
	std::optional<Symbol> found;
	Fit closest = Fit::None;
	bool several = false;
	if (!image)
		return found;

	for (const Symbol &symbol : image->symbols()) {
		const auto fit = pattern.fit(symbol, false);
		if (fit > closest) {
			closest = fit;
			found = symbol;
			several = false;
		}
		several |= found && fit == closest && symbol.address != found->address;
	}
	if (several)
		return fail("several symbols in %s have that name", image->path().c_str());
	if (!found)
		return found;
	if (is_thread_local(image, *found) || is_thread_local(image->debug_file(), *found))
		return fail("it is thread-local, and has no one address");
	found->address += unit.bias;
	return found;
}

} // namespace

Result<Symbol> Scope::find_symbol(std::string_view name) const
{
	Result<std::optional<Symbol>> found = unit ? find_in(*unit, name) : std::optional<Symbol>();
	code.for_each([&](const CodeRef &other) {
		if (found && !*found)
			found = find_in(*other, name);
	});
	NEE_CHECK(found);
	if (!*found)
		return fail("no file that is loaded has that symbol");
	return **found;
}

Result<uint64_t> Scope::find_file_offset(uint64_t offset) const
{
	if (!unit || !unit->source->elf)
		return fail("the probe was not named in an ELF file");
	for (const Segment &segment : unit->source->elf->segments()) {
		if (offset - segment.offset < segment.file_size)
			return unit->bias + segment.address + (offset - segment.offset);
	}
	return fail("offset %#" PRIx64 " of %s is not loaded", offset, unit->source->path.c_str());
}

} // namespace nee
