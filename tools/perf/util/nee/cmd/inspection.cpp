// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/inspection.hpp"

#include <algorithm>

#include "nee/cmd/commands.hpp"

namespace nee {
namespace {

Status inspect_file(Inspection &inspection, const std::string &path)
{
	const auto elf = NEE_TRY(ElfImage::open(path));
	elf->download_debug_file();
	const auto source =
		std::make_shared<CodeSource>(CodeSource{"file", elf->path(), elf, true});
	inspection.units.push_back(
		std::make_shared<CodeUnit>(CodeUnit{elf->extent(), source, 0, {}}));
	return {};
}

Status inspect_process(Inspection &inspection, const Target &target)
{
	inspection.router = NEE_TRY(Router::open());
	EnvironmentSetup &setup = inspection.setup;
	setup = NEE_TRY(EnvironmentSetup::load(target.images));
	setup.enclaves->list = inspection.router->enclave_lister();
	setup.runtimes->names_probed = true;
	ProcessCode &code = inspection.code.emplace(
		NEE_TRY(Process::open(target.pid, inspection.router->reader())), setup, false);
	for (const std::string &warning : code.refresh().warnings)
		print_warning(warning);
	if (const std::vector<Error> missing = setup.missing_images(); !missing.empty())
		return missing.front();
	for (const std::string &warning : setup.enclaves->warnings())
		print_warning(warning);

	code.for_each([&](const CodeRef &unit) {
		const Mapping *mapping = code.process().mapping_at(unit->start);
		if (unit->source->elf || (mapping && mapping->executable))
			inspection.units.push_back(unit);
	});
	std::stable_sort(inspection.units.begin(), inspection.units.end(),
			 [](const CodeRef &a, const CodeRef &b) { return a->start < b->start; });
	return {};
}

} // namespace

Result<Inspection> Inspection::open(const char *subcommand, const Target &target,
				    const std::vector<std::string> &operands)
{
	const size_t files = target.pid ? 0 : 1;
	if (operands.size() < files || operands.size() > files + 1)
		return fail("%s takes -p PID or a FILE, and then at most one PATTERN", subcommand);
	if (!target.pid && !target.images.empty())
		return fail("--image needs -p; to list the file itself, name it without --image");

	Inspection inspection{};
	if (operands.size() > files)
		inspection.pattern = operands.back();
	NEE_CHECK(target.pid ? inspect_process(inspection, target)
			     : inspect_file(inspection, operands[0]));
	return inspection;
}

} // namespace nee
