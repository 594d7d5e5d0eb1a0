// SPDX-License-Identifier: GPL-2.0
#include "nee/env/environment.hpp"

#include <algorithm>
#include <cstring>

#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

// Much quicker than reading the symbols.
bool mentions(const ElfImage *file, std::string_view name)
{
	if (!file)
		return false;
	const std::vector<Section> sections = sections_of(file->handle());
	return std::any_of(sections.begin(), sections.end(), [&](const Section &section) {
		const Elf_Data *data = section.sh_type == SHT_STRTAB ? section.data() : nullptr;
		return data && data->d_buf &&
		       memmem(data->d_buf, data->d_size, name.data(), name.size());
	});
}

} // namespace

bool CodeUnit::place(Symbol &symbol) const
{
	symbol.address += bias;
	return symbol.kind == Symbol::Kind::Data || holds(symbol.address);
}

void for_each_symbol(const CodeUnit &unit, const std::function<void(const Symbol &)> &visit)
{
	if (!unit.source->elf) {
		if (unit.callable)
			visit({unit.name,
			       {},
			       unit.start + unit.entry,
			       unit.size() - unit.entry,
			       Symbol::Kind::Code});
		return;
	}
	for (Symbol symbol : unit.source->elf->symbols()) {
		if (unit.place(symbol))
			visit(symbol);
	}
}

std::optional<uint64_t> address_of(const CodeUnit &image, std::string_view name)
{
	const ElfImage &elf = *image.source->elf;
	if (!mentions(&elf, name) && !mentions(elf.debug_file(), name))
		return std::nullopt;
	for (const Symbol &symbol : elf.symbols()) {
		if (Symbol placed = symbol; symbol.name == name && image.place(placed))
			return placed.address;
	}
	return std::nullopt;
}

} // namespace nee
