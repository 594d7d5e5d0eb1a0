// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/site_windows.hpp"

#include "nee/image/flow/file_windows.hpp"

namespace nee {

std::shared_ptr<const WindowFinder> windows_in(const ProcessCode &, const CodeUnit &unit)
{
	const CodeSource &source = *unit.source;
	if (!source.elf)
		return nullptr;
	return windows_in_file(source.elf, unit.bias,
			       source.mapped_file ? Loader::System : Loader::Program);
}

std::shared_ptr<const WindowFinder> windows_at(const ProcessCode &code, uint64_t address)
{
	CodeRef home;
	code.for_each([&](const CodeRef &unit) {
		if (unit->holds(address) && (!home || unit->size() < home->size()))
			home = unit;
	});
	return home ? windows_in(code, *home) : nullptr;
}

} // namespace nee
