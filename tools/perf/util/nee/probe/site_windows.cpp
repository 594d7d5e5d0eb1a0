// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/site_windows.hpp"

#include "nee/env/runtimes/runtime.hpp"
#include "nee/env/sgx/enclave.hpp"
#include "nee/image/flow/file_windows.hpp"

namespace nee {
namespace {

// A library OS loads programs into memory that is writable too.
Loader loader_of(const Process &process, const CodeSource &source,
		 const std::vector<uint64_t> &sites)
{
	const Mapping *mapping = sites.empty() ? nullptr : process.mapping_at(sites.front());
	if (mapping && is_enclave_device(mapping->path))
		return mapping->writable ? Loader::LibraryOs : Loader::EnclaveBuilder;
	return source.mapped_file ? Loader::System : Loader::Program;
}

} // namespace

std::shared_ptr<const WindowFinder> windows_in(const ProcessCode &code, const CodeUnit &unit,
					       const std::vector<uint64_t> &sites)
{
	const CodeSource &source = *unit.source;
	if (!source.elf)
		return runtime_of(unit).windows(code, unit, sites);
	return windows_in_file(source.elf, unit.bias, loader_of(code.process(), source, sites));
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
