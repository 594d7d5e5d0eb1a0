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
	if (!unit.source->elf)
		return visit({unit.name, {}, unit.start, unit.size(), Symbol::Kind::Code});
	for (Symbol symbol : unit.source->elf->symbols()) {
		if (unit.place(symbol))
			visit(symbol);
	}
}

} // namespace nee
