// SPDX-License-Identifier: GPL-2.0
#include <algorithm>
#include <cstdio>
#include <map>

#include "nee/backend/router.hpp"
#include "nee/base/text.hpp"
#include "nee/bpf/attach_points.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/options.hpp"
#include "nee/env/process_code.hpp"
#include "nee/hookcost/loaded_programs.hpp"
#include "nee/image/name_pattern.hpp"
#include "nee/output/enclave_listing.hpp"
#include "nee/output/listing.hpp"
#include "nee/output/program_listing.hpp"

namespace nee {
namespace {

// Gathers the names that can be probed, by where they come from.
class Catalogue {
public:
	explicit Catalogue(const std::optional<std::string> &pattern)
	{
		if (!pattern)
			return;
		const bool quoted = pattern->size() > 1 && starts_with(*pattern, "\"") &&
				    ends_with(*pattern, "\"");
		const std::string name =
			quoted ? pattern->substr(1, pattern->size() - 2) : *pattern;
		patterns_.emplace_back(name, quoted);
		if (!quoted && name.find_first_of("*?[") == std::string::npos)
			patterns_.emplace_back("*" + name + "*", false);
	}

	void add(const CodeRef &unit)
	{
		const bool generated = !unit->source->elf;
		const auto key = std::pair(unit->source.get(), generated ? 0 : unit->start);
		Listing &listing =
			listings_.try_emplace(key, Listing{key.first, *unit, {}}).first->second;
		listing.range = {std::min(listing.range.start, unit->start),
				 std::max(listing.range.end, unit->end)};
		for_each_symbol(*unit, [&](const Symbol &symbol) {
			if (symbol.kind == Symbol::Kind::Code && wanted(symbol, generated))
				listing.symbols.push_back(symbol);
		});
		units_.push_back(unit);
	}

	// In address order. With a pattern, only those that have a name for it.
	std::vector<Listing> take_listings()
	{
		std::vector<Listing> all;
		for (auto &[key, listing] : listings_) {
			sort_symbols(listing.symbols);
			if (patterns_.empty() || !listing.symbols.empty())
				all.push_back(std::move(listing));
		}
		std::sort(all.begin(), all.end(), [](const Listing &a, const Listing &b) {
			return a.range.start < b.range.start;
		});
		return all;
	}

private:
	bool wanted(const Symbol &symbol, bool generated) const
	{
		const auto fits = [&](const NamePattern &pattern) {
			return pattern.fit(symbol, generated) != Fit::None;
		};
		return patterns_.empty() || std::any_of(patterns_.begin(), patterns_.end(), fits);
	}

	// Of the copies in several symbol tables, one with a version is kept.
	static void sort_symbols(std::vector<Symbol> &symbols)
	{
		std::sort(symbols.begin(), symbols.end(), [](const Symbol &a, const Symbol &b) {
			return std::tie(a.address, a.name, b.version) <
			       std::tie(b.address, b.name, a.version);
		});
		const auto same = [](const Symbol &a, const Symbol &b) {
			return a.address == b.address && a.name == b.name;
		};
		symbols.erase(std::unique(symbols.begin(), symbols.end(), same), symbols.end());
	}

	std::vector<NamePattern> patterns_;
	std::map<std::pair<const CodeSource *, uint64_t>, Listing> listings_;
	std::vector<CodeRef> units_; // they hold the names
};

Status add_file(Catalogue &catalogue, const std::string &path)
{
	const auto elf = NEE_TRY(ElfImage::open(path));
	const auto source =
		std::make_shared<CodeSource>(CodeSource{"file", elf->path(), elf, true});
	catalogue.add(std::make_shared<CodeUnit>(CodeUnit{elf->extent(), source, 0, {}}));
	return {};
}

Status add_process(Catalogue &catalogue, const Target &target,
		   std::vector<EnclaveListing> &enclaves)
{
	const auto router = NEE_TRY(Router::open());
	const EnvironmentSetup setup = NEE_TRY(EnvironmentSetup::load(target.images));
	setup.enclaves->list = router->enclave_lister();
	ProcessCode code(NEE_TRY(Process::open(target.pid, router->reader())), setup, false);
	for (const std::string &warning : code.refresh().warnings)
		print_warning(warning);
	if (const std::vector<Error> missing = setup.missing_images(); !missing.empty())
		return missing.front();

	code.for_each([&](const CodeRef &unit) {
		const Mapping *mapping = code.process().mapping_at(unit->start);
		if (unit->source->elf || (mapping && mapping->executable))
			catalogue.add(unit);
	});
	for (const std::string &warning : setup.enclaves->warnings())
		print_warning(warning);
	for (const auto &enclave : setup.enclaves->sightings) {
		enclaves.push_back({*enclave, {}});
		code.for_each([&](const CodeRef &unit) {
			if (unit->source->elf && unit->overlaps(*enclave))
				enclaves.back().images.push_back(unit->source->path);
		});
	}
	return {};
}

Result<int> finish_list()
{
	if (fflush(stdout) || ferror(stdout))
		return fail_errno("cannot write the list");
	return 0;
}

Result<int> list_bpf_programs(const std::string &which, bool json)
{
	ProgramChoice choice = NEE_TRY(ProgramChoice::parse(which));
	std::vector<LoadedProgram> programs;
	NEE_CHECK(for_each_loaded_program([&](LoadedProgram program) {
		program.fd.reset();
		if (choice.takes(program))
			programs.push_back(std::move(program));
	}));
	NEE_CHECK(choice.check_all_found());
	if (programs.empty())
		print_warning("no BPF program is loaded");

	AttachPoints points = attach_points();
	for (const LoadedProgram &program : programs) {
		const ProgramListing listing = {program, points[program.id]};
		fputs((json ? listing.json() : listing.text()).c_str(), stdout);
	}
	return finish_list();
}

} // namespace

Result<int> cmd_list(int argc, const char **argv)
{
	Target target{};
	bool json = false, bpf = false;
	std::vector<Option> options = process_options(target);
	options.push_back(flag_option('j', "json", "print one JSON object a line", json));
	options.push_back(flag_option(0, "bpf-prog", "list the loaded BPF programs", bpf));
	const Usage usage{"perf nee list [<options>] -p <pid> [<pattern>]",
			  "perf nee list [<options>] <file> [<pattern>]",
			  "perf nee list [<options>] --bpf-prog [<id|name>]"};
	const std::vector<std::string> operands =
		NEE_TRY(parse_options(argc, argv, usage, options, false));

	if (bpf && (target.pid || !target.images.empty() || operands.size() > 1))
		return fail("list --bpf-prog takes no process, and at most one id or name");
	if (bpf)
		return list_bpf_programs(operands.empty() ? "all" : operands[0], json);

	const size_t files = target.pid ? 0 : 1;
	if (operands.size() < files || operands.size() > files + 1)
		return fail("list takes -p PID or a FILE, and then at most one PATTERN");
	if (!target.pid && !target.images.empty())
		return fail("--image needs -p; to list the file itself, name it without --image");

	const bool has_pattern = operands.size() > files;
	Catalogue catalogue(has_pattern ? std::optional(operands.back()) : std::nullopt);
	std::vector<EnclaveListing> enclaves;
	NEE_CHECK(target.pid ? add_process(catalogue, target, enclaves)
			     : add_file(catalogue, operands[0]));

	const std::vector<Listing> listings = catalogue.take_listings();
	if (has_pattern && listings.empty())
		return fail("no code that can be probed matches '%s'", operands.back().c_str());
	for (const EnclaveListing &enclave : enclaves)
		fputs((json ? enclave.json() : enclave.text()).c_str(), stdout);
	for (const Listing &listing : listings)
		fputs((json ? listing.json() : listing.text()).c_str(), stdout);
	return finish_list();
}

} // namespace nee
