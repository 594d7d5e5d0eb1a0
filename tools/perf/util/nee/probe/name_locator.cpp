// SPDX-License-Identifier: GPL-2.0
#include <algorithm>
#include <map>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/image/dwarf/parameters.hpp"
#include "nee/image/flow/exits.hpp"
#include "nee/probe/boundary.hpp"
#include "nee/probe/locator.hpp"

namespace nee {
namespace {

constexpr size_t SHORTEST_BARE_ADDRESS = 5;
constexpr const char *GO_RESTARTS =
	"Go starts a function again after it grows its stack or yields there, and that is another hit; stat --latency counts each call once";

class NameLocator final : public Locator {
public:
	explicit NameLocator(const EventSpec &event)
		: spec_(*event.probe), pattern_(spec_.name, spec_.literal), image_(spec_.image),
		  both_ends_(event.detail == Detail::Calls)
	{
	}

	std::vector<Match> matches(const CodeUnit &unit) override
	{
		std::vector<Match> found;
		if (!image_.admits(*unit.source))
			return found;

		const auto &elf = unit.source->elf;
		if (!elf) {
			for_each_symbol(unit, [&](const Symbol &symbol) {
				if (const auto fit = pattern_.fit(symbol, generated_plain_names);
				    fit != Fit::None)
					found.push_back({symbol, fit});
			});
			return found;
		}

		// A file's symbols are searched once, however many processes load it.
		const auto [linked, is_new] = linked_matches_.try_emplace(elf);
		for (size_t index = 0; is_new && index < elf->symbols().size(); index++) {
			const Symbol &symbol = elf->symbols()[index];
			if (const auto fit = pattern_.fit(symbol, false); fit != Fit::None)
				linked->second.push_back({symbol, fit});
		}
		for (Match match : linked->second) {
			if (unit.place(match.symbol))
				found.push_back(match);
		}
		return found;
	}

	Result<Plan> plan(const ProcessCode &code, const CodeUnit &unit, const Match &match,
			  bool with_operands) override
	{
		auto plan = NEE_TRY(spec_.at_return || both_ends_
					    ? plan_exits(code.process(), unit, match)
					    : plan_offset(code.process(), unit, match));
		if (!with_operands || !unit.source->elf)
			return plan;
		for (SitePlan &site : plan.sites)
			site.operands = operands_at(site, unit, match.symbol);
		return plan;
	}

	std::string why_unknown(const std::vector<const ProcessCode *> &searched) const override
	{
		NearNames near(spec_.name);
		bool has_generated = false;
		for (const ProcessCode *code : searched) {
			code->for_each([&](const CodeRef &unit) {
				const bool generated = !unit->source->elf;
				has_generated |= generated;
				if (!image_.admits(*unit->source))
					return;
				for_each_symbol(*unit, [&](const Symbol &symbol) {
					if (symbol.kind == Symbol::Kind::Code)
						near.consider(symbol,
							      generated ? generated_plain_names
									: nullptr);
				});
			});
		}

		std::string text = "no code has that name";
		if (spec_.name.size() >= SHORTEST_BARE_ADDRESS && parse_hex(spec_.name))
			return text + "; an address starts with 0x";
		if (const std::vector<std::string> names = near.best(); !names.empty())
			return text + did_you_mean(names);
		if (has_generated)
			return text +
			       "; see perf nee list, or use --wait with -p if it is yet to be compiled";
		return text +
		       "; a loaded image needs --image, and generated code a perf map (node --perf-basic-prof)";
	}

private:
	Operands operands_at(const SitePlan &site, const CodeUnit &unit, const Symbol &function)
	{
		const auto &elf = unit.source->elf;
		if (site.role.entry || !site.role.exit)
			return parameters_.at(elf, unit.bias, function, site.address);
		Operands result = parameters_.result(elf, unit.bias, function);
		for (Operand &part : result) {
			if (site.role.tail_call)
				part = {{part.name, part.type, "tail call"}, {}};
		}
		return result;
	}

	// C that is linked into a Go program has no package.
	bool is_go(const CodeUnit &unit, const Symbol &function)
	{
		const auto &elf = unit.source->elf;
		if (!elf || !contains(function.name, "."))
			return false;
		const auto [known, is_new] = go_programs_.try_emplace(elf);
		if (is_new)
			known->second = std::any_of(elf->symbols().begin(), elf->symbols().end(),
						    [](const Symbol &symbol) {
							    return symbol.name == "runtime.etext";
						    });
		return known->second;
	}

	Result<Plan> plan_offset(const Process &process, const CodeUnit &unit, const Match &match)
	{
		NEE_CHECK(check_offset(process, unit, match.symbol, spec_.offset));
		SitePlan site;
		site.address = match.symbol.address + spec_.offset;
		site.role.entry = !spec_.offset;
		if (site.role.entry && is_go(unit, match.symbol))
			return Plan{{site}, {GO_RESTARTS}};
		return Plan{{site}, {}};
	}

	// Addresses in the result are less than the process's by `bias`.
	Result<Exits> exits_of(const Process &process, const CodeUnit &unit, const Symbol &symbol,
			       uint64_t &bias)
	{
		const auto &elf = unit.source->elf;
		const uint64_t linked = symbol.address - unit.bias;
		if (!elf || elf->bytes_at({linked, linked + 1}).empty()) {
			const auto read = [&](const Range &range) { return process.read(range); };
			return find_exits(*map_generated_code(read),
					  {symbol.address, symbol.address + symbol.size});
		}
		std::unique_ptr<CodeMap> &map = maps_[elf];
		if (!map)
			map = map_image(*elf);
		bias = unit.bias;
		return find_exits(*map, {linked, linked + symbol.size});
	}

	Result<Plan> plan_exits(const Process &process, const CodeUnit &unit, const Match &match)
	{
		const Symbol &symbol = match.symbol;
		if (CodePart{{}, symbol.name}.is_cold()) {
			if (match.fit == Fit::Glob)
				return Plan();
			return fail(
				"it is a cold part, whose exits are probed with its function's");
		}
		uint64_t bias = 0;
		const auto exits = NEE_TRY(exits_of(process, unit, symbol, bias));

		Plan plan{};
		bool ends = false;
		for (const Exit &exit : exits.list) {
			const bool loop = exit.kind == Exit::Kind::Loop;
			ends |= !loop;
			if (loop && !both_ends_)
				continue;
			SitePlan &site = plan.sites.emplace_back();
			site.address = exit.address + bias;
			site.role = {false, !loop, exit.kind == Exit::Kind::TailCall, loop,
				     exit.level};
			site.condition = exit.condition;
		}
		if (!ends && exits.doubt.empty())
			return fail("it never returns");
		if (!ends)
			return fail("no exit was found: %s", exits.doubt.c_str());
		if (!exits.doubt.empty())
			plan.doubts.push_back(
				std::string(symbol.name) +
				" may have exits that were not found: " + exits.doubt);
		if (both_ends_)
			add_entry(plan, symbol.address);
		for (SitePlan &site : plan.sites)
			site.stack_position = exits.stack_position;
		return plan;
	}

	// It is armed last, so that a call that is seen to begin is seen to end.
	static void add_entry(Plan &plan, uint64_t address)
	{
		auto site =
			std::find_if(plan.sites.begin(), plan.sites.end(),
				     [&](const SitePlan &exit) { return exit.address == address; });
		SitePlan &entry = site == plan.sites.end() ? plan.sites.emplace_back() : *site;
		entry.address = address;
		entry.role.entry = true;
		entry.condition.clear();
	}

	ProbeSpec spec_;
	NamePattern pattern_;
	ImageChoice image_;
	bool both_ends_;
	Parameters parameters_;
	std::map<std::shared_ptr<const ElfImage>, std::unique_ptr<CodeMap>> maps_;
	std::map<std::shared_ptr<const ElfImage>, std::vector<Match>> linked_matches_;
	std::map<std::shared_ptr<const ElfImage>, bool> go_programs_;
};

} // namespace

std::unique_ptr<Locator> locate_by_name(const EventSpec &event)
{
	return std::make_unique<NameLocator>(event);
}

} // namespace nee
