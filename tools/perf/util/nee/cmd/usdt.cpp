// SPDX-License-Identifier: GPL-2.0
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "nee/base/text.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/inspection.hpp"
#include "nee/cmd/options.hpp"
#include "nee/image/usdt_pattern.hpp"
#include "nee/output/usdt_listing.hpp"

namespace nee {
namespace {

// What -e takes, or any part of PROVIDER:NAME.
std::vector<UsdtPattern> patterns_of(std::string_view text)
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

// By name, and then by address.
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

} // namespace

Result<int> cmd_usdt(int argc, const char **argv)
{
	Target target{};
	bool json = false;
	std::vector<Option> options = process_options(target);
	options.push_back(flag_option('j', "json", "print one JSON object for each site", json));
	const Usage usage{"perf nee usdt [<options>] -p <pid> [<pattern>]",
			  "perf nee usdt [<options>] <file> [<pattern>]"};
	const auto inspection = NEE_TRY(Inspection::open(
		"usdt", target, NEE_TRY(parse_options(argc, argv, usage, options, false))));
	const std::vector<UsdtPattern> patterns = patterns_of(inspection.pattern.value_or("*"));

	std::vector<std::string> problems;
	bool any_listed = false;
	for (const CodeRef &unit : inspection.units) {
		if (!unit->source->elf)
			continue;
		const UsdtProbes probes(unit->source->elf);
		problems.insert(problems.end(), probes.problems().begin(), probes.problems().end());
		const std::vector<const UsdtNote *> notes = chosen_notes(probes, patterns);
		for (const UsdtNote *note : notes) {
			UsdtListing site{*unit, *note, probes.operands(*note, unit->bias), {}};
			if (inspection.code && note->semaphore)
				site.semaphore_count = read_semaphore(inspection.code->process(),
								      note->semaphore + unit->bias);
			if (!json && note == notes.front())
				fputs(site.heading().c_str(), stdout);
			fputs((json ? site.json() : site.text()).c_str(), stdout);
			any_listed = true;
		}
	}
	if (fflush(stdout) || ferror(stdout))
		return fail_errno("cannot write the list");

	if (!any_listed && !problems.empty())
		return Error{problems.front()};
	if (!any_listed && inspection.pattern)
		return fail("no USDT probe matches '%s'", inspection.pattern->c_str());
	if (!any_listed)
		print_warning(
			target.pid ? "the process has no USDT probes; a loaded image needs --image"
				   : "the file has no USDT probes");
	for (const std::string &problem : problems)
		print_warning(problem);
	return 0;
}

} // namespace nee
