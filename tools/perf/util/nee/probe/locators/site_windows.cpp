// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/locators/site_windows.hpp"

#include <algorithm>
#include <csignal>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/env/sgx/enclave.hpp"
#include "nee/env/sgx/gramine_windows.hpp"
#include "nee/image/flow/file_windows.hpp"
#include "nee/image/flow/slots.hpp"

namespace nee {
namespace {

bool catches_faults(const Process &process)
{
	constexpr uint64_t FAULTS = 1 << (SIGSEGV - 1) | 1 << (SIGBUS - 1) | 1 << (SIGFPE - 1);
	const auto status = read_file(format("/proc/%d/status", process.live_thread()));
	for (std::string_view rest = status ? *status : std::string_view(); !rest.empty();) {
		if (std::string_view line = take_line(rest); consume(line, "SigCgt:"))
			return parse_hex(trim(line)).value_or(FAULTS) & FAULTS;
	}
	return true;
}

// A handler that is set by signal() is not told the address of a fault.
bool uses_sigaction(const CodeRef &image)
{
	const ElfImage &elf = *image->source->elf;
	bool found = false;
	for_each_slot(elf, [&](const Slot &slot) { found |= slot.name == "sigaction"; });
	const auto defines_it = [](const Symbol &symbol) { return symbol.name == "sigaction"; };
	// A static program has its own. The C library can be run as a program too.
	return found || (elf.is_program() && !starts_with(base_name(elf.path()), "libc.") &&
			 std::any_of(elf.symbols().begin(), elf.symbols().end(), defines_it));
}

// What kind of loader has placed the process's images.
struct OwnLoader {
	explicit OwnLoader(const ProcessCode &code)
	{
		if (!catches_faults(code.process()) &&
		    std::none_of(code.images().begin(), code.images().end(), uses_sigaction))
			kind = Loader::ProgramWithoutHandlers;
	}

	Loader kind = Loader::Program;
};

} // namespace

std::shared_ptr<const WindowFinder> windows_in(const ProcessCode &code, const CodeUnit &unit,
					       const std::vector<uint64_t> &sites)
{
	const CodeSource &source = *unit.source;
	if (!source.elf)
		return runtime_of(unit).windows(code, unit, sites);
	const Mapping *mapping = sites.empty() ? nullptr : code.process().mapping_at(sites.front());
	if (mapping && is_enclave_device(mapping->path))
		return windows_in_enclave(code, unit);
	return windows_in_file(source.elf, unit.bias,
			       source.mapped_file ? Loader::System : code.cached<OwnLoader>().kind);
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
