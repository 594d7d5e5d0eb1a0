// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/probe.h"

#include <cinttypes>

#include "nee/text.h"

namespace nee {
namespace {

constexpr size_t SHORTEST_BARE_ADDRESS = 5;

std::string sites(uint64_t count)
{
	return format("%" PRIu64 " %s", count, count == 1 ? "site was" : "sites were");
}

} // namespace

Probe::Probe(const EventSpec &event, std::unique_ptr<ProbeSet> set)
	: text_(event.text), spec_(*event.probe), pattern_(spec_.name, spec_.literal),
	  image_path_(real_path(spec_.image)), set_(std::move(set))
{
}

bool Probe::in_wanted_image(const CodeSource &source) const
{
	if (spec_.image.empty() || image_path_ == source.path ||
	    (!source.elf && spec_.image == source.kind))
		return true;
	std::string_view name = base_name(source.path);
	return consume(name, spec_.image) &&
	       (name.empty() || name[0] == '.' || name == " (deleted)");
}

std::vector<Match> Probe::matches(const CodeUnit &unit)
{
	std::vector<Match> found;
	if (spec_.address || !in_wanted_image(*unit.source))
		return found;
	outcome_.image_seen = true;

	const auto &elf = unit.source->elf;
	if (!elf) {
		for_each_symbol(unit, [&](const Symbol &symbol) {
			if (const Fit fit = pattern_.fit(symbol, true); fit != Fit::None)
				found.push_back({symbol, fit});
		});
		return found;
	}

	// A file's symbols are searched once, however many processes load it.
	const auto [linked, is_new] = linked_matches_.try_emplace(elf);
	for (size_t index = 0; is_new && index < elf->symbols().size(); index++) {
		const Symbol &symbol = elf->symbols()[index];
		if (const Fit fit = pattern_.fit(symbol, false); fit != Fit::None)
			linked->second.push_back({symbol, fit});
	}
	for (Match match : linked->second) {
		if (unit.place(match.symbol))
			found.push_back(match);
	}
	return found;
}

bool Probe::hopeless() const
{
	return outcome_.indirect_by_name || (!outcome_.armed && outcome_.refusal);
}

std::string Probe::why_unknown(const std::vector<const ProcessCode *> &searched) const
{
	NearNames near(spec_.name);
	bool has_generated = false;
	for (const ProcessCode *code : searched) {
		code->for_each([&](const CodeRef &unit) {
			const bool generated = !unit->source->elf;
			has_generated |= generated;
			if (!in_wanted_image(*unit->source))
				return;
			for_each_symbol(*unit, [&](const Symbol &symbol) {
				if (symbol.kind == Symbol::Kind::Code)
					near.consider(symbol, generated);
			});
		});
	}

	std::string text = "no code has that name";
	if (spec_.name.size() >= SHORTEST_BARE_ADDRESS && parse_hex(spec_.name))
		return text + "; an address starts with 0x";
	const std::vector<std::string> names = near.best();
	for (const std::string &name : names)
		text += (&name == &names.front() ? "; did you mean '" : " or '") + name + "'";
	if (!names.empty())
		return text + "?";
	if (has_generated)
		return text +
		       "; see perf nee list, or use --wait with -p if it is yet to be compiled";
	return text +
	       "; a loaded image needs --image, and generated code a perf map (node --perf-basic-prof)";
}

std::string Probe::why_unarmed(const std::vector<const ProcessCode *> &searched) const
{
	if (!outcome_.indirect_match.empty())
		return outcome_.indirect_match +
		       " is an IFUNC, which only picks an implementation at load time; probe the implementations by name, or choose another file with @IMAGE";
	if (outcome_.refusal)
		return outcome_.refusal->message;
	if (spec_.address)
		return "no executable memory is at that address";
	if (starts_with(outcome_.data_match, "JS:"))
		return "it matches only bytecode, which is data ('" + outcome_.data_match +
		       "'); V8 compiles a function once it is hot, or at once with node --always-sparkplug";
	if (!outcome_.data_match.empty())
		return "it matches only data, which is not executable ('" + outcome_.data_match +
		       "')";
	if (!outcome_.image_seen && !spec_.image.empty())
		return "no image is called " + spec_.image +
		       "; if the @ is part of the name, put the name in double quotes";
	return why_unknown(searched);
}

Status Probe::check(const std::vector<const ProcessCode *> &searched) const
{
	if (outcome_.armed && !outcome_.indirect_by_name)
		return {};
	return Error{text_ + ": " + why_unarmed(searched)};
}

std::vector<std::string> Probe::warnings() const
{
	std::vector<std::string> lines;
	if (!outcome_.armed || outcome_.indirect_by_name)
		return lines;
	const auto warn = [&](const std::string &line) { lines.push_back(text_ + ": " + line); };

	if (outcome_.late)
		warn(sites(outcome_.late) +
		     format(" found up to %.0f ms after the code appeared; calls in that gap were missed",
			    double(outcome_.longest_gap) / NS_PER_MS + 0.5));
	if (outcome_.refusal)
		warn(sites(outcome_.refused) + " refused, and not counted; " +
		     outcome_.refusal->message);
	if (!outcome_.indirect_match.empty())
		warn("IFUNCs such as " + outcome_.indirect_match +
		     " were left out; only their implementations can be probed");
	if (outcome_.outranked)
		warn(sites(outcome_.outranked) +
		     " counted only until a closer match for the name appeared");
	const SiteLosses losses = set_->losses();
	if (losses.overwritten)
		warn(sites(losses.overwritten) +
		     " overwritten by the program; calls since then were missed");
	if (losses.failed)
		warn(sites(losses.failed) +
		     " lost for want of memory or quota; calls since then were missed");
	return lines;
}

} // namespace nee
