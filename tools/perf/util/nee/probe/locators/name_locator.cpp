// SPDX-License-Identifier: GPL-2.0
/*
 * elwfp:NAME. In a file, NamedFunctions finds all that takes calls of the name, and each of
 * those is a match. A generated function is one match, whose Runtime knows its entry and exits.
 * What depends on the process is decided here: the implementation that an IFUNC chose, and
 * whether a name without its namespace means something else in another file.
 */
#include <algorithm>
#include <map>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/sgx/enclave_calls.hpp"
#include "nee/image/dwarf/parameters.hpp"
#include "nee/probe/boundary.hpp"
#include "nee/probe/locators/call_sites.hpp"
#include "nee/probe/locators/ifunc_choice.hpp"
#include "nee/probe/locators/site_windows.hpp"

namespace nee {
namespace {

constexpr size_t SHORTEST_BARE_ADDRESS = 5;

// The program itself, or an image that it loads, as opposed to a library.
bool is_own(const CodeSource &source)
{
	return !source.mapped_file || source.elf->is_program();
}

bool is_system_library(const CodeSource &source)
{
	return !is_own(source) &&
	       (starts_with(source.path, "/usr/lib") || starts_with(source.path, "/lib"));
}

bool hosts_runtime(const Process &process)
{
	const auto &runtimes = known_runtimes();
	return std::any_of(std::begin(runtimes), std::end(runtimes),
			   [&](const Runtime *runtime) { return runtime->is_in(process); });
}

Plan plan_at(uint64_t address, bool entry)
{
	SitePlan site;
	site.address = address;
	site.role.entry = entry;
	return {{site}, {}};
}

// A tail call has no result yet, but a filter may still name it.
Operands result_at(const SitePlan &exit, Operands result)
{
	for (Operand &part : result) {
		if (exit.role.tail_call)
			part = {{part.name, part.type, "tail call"}, {}};
	}
	return result;
}

class NameLocator final : public Locator {
public:
	explicit NameLocator(const EventSpec &event)
		: spec_(*event.probe), pattern_(spec_.name, spec_.literal), image_(spec_.image),
		  both_ends_(event.detail == Detail::Calls),
		  with_exits_(both_ends_ || spec_.at_return),
		  at_offset_(spec_.at_offset && !with_exits_)
	{
	}

	std::vector<Match> matches(const CodeUnit &unit) override
	{
		std::vector<Match> found;
		if (!image_.admits(*unit.source) || (at_offset_ && !unit.has_own_code))
			return found;
		if (!unit.source->elf) {
			for_each_symbol(unit, [&](const Symbol &symbol) {
				if (const auto fit = pattern_.fit(symbol, generated_plain_names);
				    fit != Fit::None)
					found.push_back({symbol, fit});
			});
			return found;
		}
		const std::vector<NamedFunction> &functions = file_of(*unit.source).list();
		for (size_t index = 0; index < functions.size(); index++) {
			Match match{functions[index].symbol, functions[index].fit, index};
			if (unit.place(match.symbol))
				found.push_back(match);
		}
		return found;
	}

	Result<Plan> plan(const ProcessCode &code, const CodeUnit &unit, const Match &match,
			  bool with_operands) override
	{
		const auto &elf = unit.source->elf;
		if (elf && means_another(code, *unit.source, match.fit))
			return Plan();
		if (elf && spec_.image.empty() && is_proxy(unit, match.symbol))
			return Plan();
		auto plan = NEE_TRY(at_offset_ ? plan_offset(code.process(), unit, match.symbol)
				    : elf      ? plan_linked(code, unit, match)
					       : plan_generated(code, unit));
		std::vector<uint64_t> addresses;
		addresses.reserve(plan.sites.size());
		for (const SitePlan &site : plan.sites)
			addresses.push_back(site.address);
		const auto windows =
			addresses.empty() ? nullptr : windows_in(code, unit, addresses);
		if (elf && windows)
			surveyed_[elf.get()] = windows;
		for (SitePlan &site : plan.sites) {
			site.windows = windows;
			if (with_operands && elf)
				site.operands = operands_at(site, unit, match.symbol);
			else if (with_operands && site.role.entry)
				site.operands =
					runtime_of(unit).parameters(code, unit, site.address);
			else if (with_operands && site.role.exit)
				site.operands = result_at(
					site, runtime_of(unit).result(code, unit, site.address));
		}
		return plan;
	}

	std::string why_unknown(const std::vector<const ProcessCode *> &searched) const override
	{
		if (!proxy_file_.empty())
			return "only its proxy across an enclave's boundary was found; to probe that, add @" +
			       proxy_file_;
		NearNames near(spec_.name);
		bool has_generated = false;
		for (const ProcessCode *code : searched) {
			code->for_each([&](const CodeRef &unit) {
				const bool generated = !unit->source->elf;
				has_generated |= generated;
				if (!image_.admits(*unit->source))
					return;
				for_each_symbol(*unit, [&](const Symbol &symbol) {
					if (symbol.kind == Symbol::Kind::Code ||
					    symbol.kind == Symbol::Kind::Indirect)
						near.consider(symbol,
							      generated ? generated_plain_names
									: nullptr);
				});
			});
		}

		std::string text = "no code has that name";
		if (spec_.name.size() >= SHORTEST_BARE_ADDRESS && parse_hex(spec_.name))
			return text + "; an address starts with 0x";
		for (const auto &[elf, functions] : files_) {
			for (const std::string &problem : elf->debug_problems())
				text += "; " + problem;
		}
		if (const std::vector<std::string> names = near.best(); !names.empty())
			return text + did_you_mean(names);
		if (has_generated)
			return text +
			       "; see perf nee list, or use --wait with -p if it is yet to be compiled";
		return text + "; a loaded image needs --image, and generated code a perf map";
	}

private:
	// A file is searched once, however many processes load it.
	NamedFunctions &file_of(const CodeSource &source)
	{
		if (const auto known = files_.find(source.elf); known != files_.end())
			return known->second;
		// A runtime's own functions are named like those of its programs: parse, add, run.
		const bool chosen = !spec_.image.empty(),
			   runtime = !chosen && holds_runtime(source.path);
		if (chosen || source.elf->is_program())
			source.elf->download_debug_file();

		using Search = NamedFunctions::Search;
		const auto search = at_offset_ ? Search::Symbols
				    : runtime || (!chosen && is_system_library(source))
					    ? Search::FromSymbols
					    : Search::Everywhere;
		return files_
			.try_emplace(source.elf, *source.elf, pattern_, search,
				     runtime ? Fit::Plain : Fit::Standard)
			.first->second;
	}

	// `write` is not std::ostream::write where a file has, or calls, a function of that very
	// name. The program's own stage::write yields only if the program itself calls that one.
	// Under a runtime, a library's loose match is more likely a script's function's namesake.
	bool means_another(const ProcessCode &code, const CodeSource &source, Fit fit)
	{
		const bool unqualified = fit == Fit::Standard || fit == Fit::Unqualified;
		if ((unqualified || file_of(source).is_only_inlined()) && spec_.image.empty() &&
		    !is_own(source) && hosts_runtime(code.process()))
			return true;
		if (!unqualified)
			return false;
		const auto calls_it = [&](const CodeSource &file) {
			return spec_.image.empty() &&
			       !imports_.slots_for(file.elf, spec_.name).empty();
		};
		if (is_own(source) && fit == Fit::Unqualified)
			return calls_it(source);
		bool found = false;
		code.for_each([&](const CodeRef &unit) {
			const CodeSource &other = *unit->source;
			if (found || !other.elf || !image_.admits(other))
				return;
			const Fit theirs = file_of(other).fit();
			found = theirs > fit || calls_it(other) ||
				(theirs == Fit::Unqualified && is_own(other));
		});
		return found;
	}

	// An ecall or ocall has a namesake on the other side, and is to be counted once.
	bool is_proxy(const CodeUnit &unit, Symbol function)
	{
		function.address -= unit.bias;
		const bool found = proxies_.try_emplace(unit.source->elf, *unit.source->elf)
					   .first->second.holds(function);
		if (found)
			proxy_file_ = base_name(unit.source->path);
		return found;
	}

	Operands operands_at(const SitePlan &site, const CodeUnit &unit,
			     const Symbol &function) const
	{
		const ElfImage &elf = *unit.source->elf;
		if (site.inlined_die)
			return inlined_parameters_at(elf, unit.bias, site.inlined_die,
						     site.address);
		// A site that stands for the entry sees the arguments as the entry does.
		if (site.role.entry || !site.role.exit)
			return parameters_at(elf, unit.bias, function,
					     site.role.entry ? function.address : site.address);
		return result_at(site, result_of(elf, unit.bias, function));
	}

	Result<Plan> plan_offset(const Process &process, const CodeUnit &unit,
				 const Symbol &symbol) const
	{
		if (symbol.kind == Symbol::Kind::Indirect)
			return fail(
				"it is an IFUNC, which has no instructions of its own; leave out the +OFFSET");
		NEE_CHECK(check_offset(process, unit, symbol, spec_.offset));
		return plan_at(symbol.address + spec_.offset, !spec_.offset);
	}

	Result<Plan> plan_generated(const ProcessCode &code, const CodeUnit &unit) const
	{
		const Runtime &runtime = runtime_of(unit);
		std::optional<SitePlan> entry;
		const CallEntry found =
			spec_.at_return ? CallEntry() : NEE_TRY(runtime.entry(code, unit));
		if (!found.address && !with_exits_)
			return Plan();
		if (found.address) {
			entry = plan_at(found.address, true).sites.front();
			entry->stack_position = found.stack_position;
			entry->condition = found.condition;
			entry->resumes = runtime.suspends(code, unit);
		}
		if (!with_exits_)
			return plan_generated_calls(code.process(),
						    {unit.start + unit.entry, unit.end}, *entry);
		const auto exits = NEE_TRY(runtime.exits(code, unit));
		// Its calls all end in another version.
		if (exits.list.empty() && exits.doubt.empty() && runtime.call_owner(unit))
			return entry ? Plan{{*entry}, {}} : Plan();
		auto plan = NEE_TRY(plan_exits(unit.name, exits, entry));
		if (runtime.suspends(code, unit))
			plan.inexact.emplace_back(
				both_ends_ ? "it is timed to its first suspension (await or yield)"
					   : "each suspension (await or yield) counts as a return");
		// Where calls are paired, one whose return was missed is reported as abandoned.
		if (std::string cause = runtime.why_returns_are_missed(unit);
		    !both_ends_ && !cause.empty())
			plan.inexact.push_back(std::move(cause));
		return plan;
	}

	Result<Plan> plan_linked(const ProcessCode &code, const CodeUnit &unit, const Match &match)
	{
		NamedFunctions &file = file_of(*unit.source);
		NamedFunction function = file.list()[match.index];
		if (function.symbol.kind == Symbol::Kind::Indirect)
			return plan_unlisted(code, unit, function);
		if (function.inlined_die && with_exits_)
			function.problem =
				function.inexact.front() + ", where it has no exits to probe";
		if (with_exits_ && CodePart{{}, function.symbol.name}.is_cold() &&
		    function.verbatim) {
			if (match.fit == Fit::Glob)
				return Plan();
			return fail(
				"it is a cold part, whose exits are probed with its function's");
		}
		if (!function.problem.empty() && file.is_only_inlined())
			return Error{function.problem};
		if (!function.problem.empty())
			return Plan{{}, {}, {function.problem}};

		// Until the process has chosen, every implementation is probed.
		uint64_t slot = 0;
		if (function.resolver) {
			const Ifunc &ifunc = file.ifunc(function.resolver);
			const auto chosen = chosen_implementation(code, unit, function.symbol.name,
								  ifunc, imports_);
			if (chosen && *chosen != match.symbol.address)
				return Plan();
			slot = chosen || !ifunc.slot ? 0 : ifunc.slot + unit.bias;
			if (chosen)
				function.handovers.clear();
		}
		auto plan = NEE_TRY(with_exits_ ? plan_returns(file, function, slot, both_ends_)
						: plan_calls(file, function, slot));
		for (SitePlan &site : plan.sites)
			site.address += unit.bias;
		return plan;
	}

	// For an IFUNC whose choice may be none of the implementations that its resolver shows.
	Result<Plan> plan_unlisted(const ProcessCode &code, const CodeUnit &unit,
				   const NamedFunction &resolver)
	{
		const Ifunc &ifunc = file_of(*unit.source).ifunc(resolver.symbol.address);
		const std::vector<uint64_t> &listed = ifunc.implementations;
		const auto chosen =
			chosen_implementation(code, unit, resolver.symbol.name, ifunc, imports_);
		const std::string foreign(ifunc.foreign);
		if (!chosen && !listed.empty() && !foreign.empty())
			return Plan{{},
				    {},
				    {"it may choose another file's " + foreign +
				     ", which is not counted"}};
		if (chosen ? std::count(listed.begin(), listed.end(), *chosen - unit.bias)
			   : !listed.empty())
			return Plan();
		if (resolver.fit == Fit::Glob)
			return Plan{{}, {}, {"the IFUNC " + resolver.name + " was left out"}};
		if (!chosen)
			return fail(
				"it is an IFUNC whose choice is not known before it runs; attach with -p");
		if (with_exits_)
			return fail(
				"it is an IFUNC, and the exits of the code that it chose are not known");
		auto plan = plan_at(*chosen, true);
		if (!foreign.empty())
			plan.inexact.push_back("shares its code with another file's " + foreign);
		return plan;
	}

	const ProbeSpec spec_;
	const NamePattern pattern_;
	const ImageChoice image_;
	const bool both_ends_, with_exits_, at_offset_;
	std::map<std::shared_ptr<const ElfImage>, NamedFunctions> files_;
	// They keep what has been learnt of each file for the next process that loads it.
	std::map<const ElfImage *, std::shared_ptr<const WindowFinder>> surveyed_;
	Imports imports_;
	std::map<std::shared_ptr<const ElfImage>, EnclaveProxies> proxies_;
	std::string proxy_file_; // in which one was passed over
};

} // namespace

std::unique_ptr<Locator> locate_by_name(const EventSpec &event)
{
	if (event.probe->address)
		return locate_by_address(*event.probe);
	return std::make_unique<NameLocator>(event);
}

} // namespace nee
