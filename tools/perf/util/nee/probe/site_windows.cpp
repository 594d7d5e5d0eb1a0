// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/site_windows.hpp"

#include "nee/env/runtimes/runtime.hpp"
#include "nee/image/flow/file_windows.hpp"

namespace nee {

std::shared_ptr<const WindowFinder> windows_in(const ProcessCode &code, const CodeUnit &unit,
					       const std::vector<uint64_t> &sites)
{
	const CodeSource &source = *unit.source;
	if (!source.elf)
		return runtime_of(unit).windows(code, unit, sites);
	return windows_in_file(source.elf, unit.bias,
			       source.mapped_file ? Loader::System : Loader::Program);
}

std::shared_ptr<const WindowFinder> windows_at(const ProcessCode &code, uint64_t address)
{
	CodeRef home;
	code.for_each([&](const CodeRef &unit) {
		if (unit->has_own_code && unit->holds(address) &&
		    (!home || unit->size() < home->size()))
			home = unit;
	});
	return home ? windows_in(code, *home, {address}) : nullptr;
}

} // namespace nee
