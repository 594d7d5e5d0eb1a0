// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/catalogue.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/image/name_pattern.hpp"
#include "nee/image/usdt/usdt.hpp"
#include "nee/image/usdt/usdt_arguments.hpp"
#include "nee/image/usdt/usdt_pattern.hpp"
#include "nee/probe/event_spec.hpp"

namespace nee {
namespace {

std::vector<NamePattern> name_patterns(const std::string &text)
{
	const bool quoted = text.size() > 1 && starts_with(text, "\"") && ends_with(text, "\"");
	const std::string name = quoted ? text.substr(1, text.size() - 2) : text;
	std::vector<NamePattern> patterns{NamePattern(name, quoted)};
	if (!quoted && name.find_first_of("*?[") == std::string::npos)
		patterns.emplace_back("*" + name + "*", false);
	return patterns;
}

// Of the copies in several symbol tables, one with a version is kept.
void sort_symbols(std::vector<Symbol> &symbols)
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

std::vector<UsdtPattern> usdt_patterns(std::string_view text)
{
	const std::string whole(trim(text));
	std::vector<UsdtPattern> patterns{UsdtPattern(whole), UsdtPattern("*:" + whole)};
	if (whole.find_first_of("*?[") == std::string::npos)
		patterns.emplace_back("*" + whole + "*");
	if (const auto events = parse_event_list(whole)) {
		for (const EventSpec &event : *events) {
			if (event.probe && event.probe->usdt)
				patterns.emplace_back(event.probe->name);
		}
	}
	return patterns;
}

std::vector<const UsdtNote *> chosen_notes(const UsdtProbes &probes,
					   const std::vector<UsdtPattern> &patterns)
{
	std::vector<const UsdtNote *> notes;
	for (const UsdtNote &note : probes.notes()) {
		if (std::any_of(patterns.begin(), patterns.end(), [&](const UsdtPattern &pattern) {
			    return pattern.fit(note.full_name) != Fit::None;
		    }))
			notes.push_back(&note);
	}
	std::sort(notes.begin(), notes.end(), [](const UsdtNote *a, const UsdtNote *b) {
		return std::tie(a->full_name, a->address) < std::tie(b->full_name, b->address);
	});
	return notes;
}

std::optional<uint16_t> read_semaphore(const Process &process, uint64_t address)
{
	uint16_t count;
	const std::string bytes = process.read({address, address + sizeof(count)});
	if (bytes.size() != sizeof(count))
		return std::nullopt;
	memcpy(&count, bytes.data(), sizeof(count));
	return count;
}

UsdtSite site_of(const UsdtProbes &probes, const UsdtNote &note, uint64_t bias,
		 const Process *process)
{
	UsdtSite site;
	site.provider = note.provider;
	site.name = note.name;
	site.address = note.address + bias;
	site.semaphore = note.semaphore ? note.semaphore + bias : 0;
	if (process && site.semaphore)
		site.semaphore_count = read_semaphore(*process, site.semaphore);

	const std::vector<std::string_view> written = split_usdt_arguments(note.arguments);
	for (const Operand &operand : probes.operands(note, bias))
		site.arguments.push_back({operand, std::string(written[site.arguments.size()])});
	return site;
}

} // namespace

std::vector<ImageListing> list_images(const std::vector<CodeRef> &units,
				      const std::optional<std::string> &pattern)
{
	const std::vector<NamePattern> patterns =
		pattern ? name_patterns(*pattern) : std::vector<NamePattern>();
	// A file that is loaded twice is listed twice; a source of generated code, once.
	std::map<std::pair<const CodeSource *, uint64_t>, ImageListing> images;
	for (const CodeRef &unit : units) {
		const bool generated = !unit->source->elf;
		const auto namer = generated ? generated_plain_names : nullptr;
		const auto key = std::pair(unit->source.get(), generated ? 0 : unit->start);
		ImageListing &image =
			images.try_emplace(key, ImageListing{key.first, *unit, {}}).first->second;
		image.range = {std::min(image.range.start, unit->start),
			       std::max(image.range.end, unit->end)};
		for_each_symbol(*unit, [&](const Symbol &symbol) {
			const auto fits = [&](const NamePattern &each) {
				return each.fit(symbol, namer) != Fit::None;
			};
			if (symbol.kind == Symbol::Kind::Code &&
			    (!pattern || std::any_of(patterns.begin(), patterns.end(), fits)))
				image.symbols.push_back(symbol);
		});
	}

	std::vector<ImageListing> listed;
	for (auto &[key, image] : images) {
		sort_symbols(image.symbols);
		if (!pattern || !image.symbols.empty())
			listed.push_back(std::move(image));
	}
	std::sort(listed.begin(), listed.end(), [](const ImageListing &a, const ImageListing &b) {
		return a.range.start < b.range.start;
	});
	return listed;
}

std::vector<EnclaveListing> list_enclaves(const ProcessCode &code, const EnvironmentSetup &setup)
{
	std::vector<EnclaveListing> listed;
	for (const auto &enclave : setup.enclaves->sightings) {
		listed.push_back({*enclave, {}});
		code.for_each([&](const CodeRef &unit) {
			if (unit->source->elf && unit->overlaps(*enclave))
				listed.back().images.push_back(unit->source->path);
		});
	}
	return listed;
}

std::vector<UsdtListing> list_usdt_sites(const std::vector<CodeRef> &units, const Process *process,
					 std::string_view pattern,
					 std::vector<std::string> &problems)
{
	const std::vector<UsdtPattern> patterns = usdt_patterns(pattern);
	std::vector<UsdtListing> listed;
	for (const CodeRef &unit : units) {
		if (!unit->source->elf)
			continue;
		const UsdtProbes probes(unit->source->elf);
		problems.insert(problems.end(), probes.problems().begin(), probes.problems().end());
		UsdtListing image{unit->source.get(), {}};
		for (const UsdtNote *note : chosen_notes(probes, patterns))
			image.sites.push_back(site_of(probes, *note, unit->bias, process));
		if (!image.sites.empty())
			listed.push_back(std::move(image));
	}
	return listed;
}

} // namespace nee
