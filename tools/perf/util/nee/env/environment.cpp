// SPDX-License-Identifier: GPL-2.0
#include "nee/env/environment.h"

namespace nee {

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
	for (const Symbol &symbol : image.source->elf->symbols()) {
		if (Symbol placed = symbol; symbol.name == name && image.place(placed))
			return placed.address;
	}
	return std::nullopt;
}

} // namespace nee
