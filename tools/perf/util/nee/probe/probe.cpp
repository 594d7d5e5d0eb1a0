// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/probe.hpp"

#include <algorithm>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/stubs/stub_body.hpp"
#include "nee/backend/site_runner.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/probe/boundary.hpp"
#include "nee/probe/bpf_probes.hpp"
#include "nee/probe/locators/site_windows.hpp"

namespace nee {
namespace {

void require(const Expression &condition, Expression &statements)
{
	statements.insert(statements.end(), condition.begin(), condition.end());
	statements.push_back({LWFP_OP_REQUIRE, 0, 0});
}

bool shows_values(const EventSpec &event)
{
	return event.with_values ||
	       (event.detail == Detail::Values && event.yield != Yield::Totals);
}

// The stack pointer tells which call a hit belongs to.
Operands call_operands(const SitePlan &site, const Expression &filter)
{
	Operands operands{{{"sp", {}, {}}, {{LWFP_OP_REG, 0, arch::STACK_POINTER}}}};
	if (!site.stack_position.empty())
		operands.front().code = site.stack_position;
	if (!filter.empty())
		operands.push_back({{"chosen", {}, {}}, filter});
	return operands;
}

CallEnd call_end(const Scope &scope, uint64_t function)
{
	const SiteRole &role = scope.site.role;
	const uint64_t owner = scope.unit && !scope.unit->source->elf
				       ? runtime_of(*scope.unit).call_owner(*scope.unit)
				       : 0;
	const int drift =
		(role.level == StackLevel::Shallower) - (role.level == StackLevel::Deeper);
	return {owner ? owner : function,
		role.entry,
		role.exit,
		role.tail_call,
		role.loop,
		drift,
		owner != 0};
}

// Uprobes and debug registers see only the registers that the kernel saves at a trap.
std::vector<const char *> why_unknown(const Operands &operands)
{
	const auto is_unsaved = [](const Operand &one) {
		return reads_unsaved_registers(one.code);
	};
	std::vector<const char *> causes;
	if (std::none_of(operands.begin(), operands.end(), is_unsaved))
		return causes;
	for (const Operand &operand : operands)
		causes.push_back(!is_unsaved(operand)	      ? "fault"
				 : reads_memory(operand.code) ? "fault, or register not saved"
							      : "register not saved");
	return causes;
}

} // namespace

Probe::Probe(const EventSpec &event)
	: event_(event), image_(spec().image),
	  locator_(spec().usdt ? locate_usdt(event) : locate_by_name(event))
{
}

Result<std::unique_ptr<Probe>> Probe::create(const EventSpec &event, Router &router, bool inherit)
{
	std::unique_ptr<Probe> probe(new Probe(event));
	Expression filter;
	// To pair calls takes all their hits, so there the filter only marks an entry.
	if (!event.filter.empty())
		probe->filter_by_site_ =
			NEE_TRY(filter_needs_names(event.filter)) || event.detail == Detail::Calls;
	if (!event.filter.empty() && !probe->filter_by_site_)
		filter = NEE_TRY(compile_filter(event.filter, {}));
	probe->set_ = NEE_TRY(router.create_set(
		{event.text, filter, inherit, event.programs, event.yield, event.sample}));
	return probe;
}

bool Probe::counts_calls() const
{
	return !spec().address && !spec().usdt && !spec().at_offset;
}

bool Probe::needs_operands() const
{
	return filter_by_site_ || shows_values(event_) || event_.program_values;
}

ProbedName Probe::probed_name() const
{
	return {spec().name, spec().literal,
		event_.detail == Detail::Count && !event_.by_function && !needs_operands(),
		event_.detail == Detail::Calls || spec().at_return};
}

std::vector<Match> Probe::matches(const CodeUnit &unit)
{
	image_seen_ = image_seen_ || image_.admits(*unit.source);
	return locator_->matches(unit);
}

Result<std::vector<SiteRequest>> Probe::requests(const ProcessCode &code, const CodeUnit &unit,
						 const Match &match)
{
	const bool with_operands = needs_operands() || !unit.has_own_code;
	auto plan = NEE_TRY(locator_->plan(code, unit, match, with_operands));
	std::vector<SiteRequest> sites;
	std::optional<Error> left_out;
	const size_t function = function_of(unit, match.symbol);
	for (const SitePlan &site : plan.sites) {
		if (!unit.has_own_code)
			NEE_CHECK(check_in_interpreter({code, &unit, site}));
		Result<SiteRequest> made = request({code, &unit, site}, match.symbol, function);
		// A tail call has no result yet, and an inlined copy may have lost an argument.
		// The other sites can still be probed.
		const bool tail_call = site.role.tail_call && !site.role.entry;
		if (made || !(tail_call || site.inlined_die)) {
			sites.push_back(NEE_TRY(std::move(made)));
			continue;
		}
		// A filter on the result cannot hold for an exception, so nothing is lost.
		if (tail_call && !unit.source->elf && runtime_of(unit).throws_by_tail_calls())
			continue;
		left_out = made.error();
		status_.mark_inexact(std::string(match.symbol.name) +
					     (tail_call ? "'s tail calls are left out: "
							: " is left out where it is inlined: ") +
					     left_out->message,
				     function);
	}
	if (left_out && sites.empty())
		return *left_out;
	for (const std::string &cause : plan.inexact)
		status_.mark_inexact(cause, function);
	for (const std::string &warning : plan.warnings)
		status_.warn(warning);
	for (const std::string &problem : with_operands &&unit.source->elf
						  ? unit.source->elf->debug_problems()
						  : std::vector<std::string>())
		status_.warn(problem);
	return sites;
}

// Whoever names a register means that of the compiled function. In an interpreter it holds
// something else, unless the function's own operands are there too.
Status Probe::check_in_interpreter(const Scope &scope) const
{
	const SitePlan &site = scope.site;
	if (event_.detail == Detail::Calls && !site.role.entry)
		return {};
	Operands names =
		event_.fetch.empty() ? Operands() : NEE_TRY(compile_fetch(event_.fetch, &scope));
	Expression asked, own;
	for (const Operand &fetched : names)
		asked.insert(asked.end(), fetched.code.begin(), fetched.code.end());
	for (const Operand &operand : site.operands)
		own.insert(own.end(), operand.code.begin(), operand.code.end());
	names.insert(names.end(), site.operands.begin(), site.operands.end());
	// It is for request() to say what a filter that does not compile here means.
	if (!event_.filter.empty()) {
		if (const auto filter = compile_filter(event_.filter, names))
			asked.insert(asked.end(), filter->begin(), filter->end());
	}
	if (arch::registers_read(asked) & ~arch::registers_read(own) ||
	    reads_unsaved_registers(asked) > reads_unsaved_registers(own))
		return fail(
			"an interpreted call has no arguments in registers; name the argument instead");
	return {};
}

size_t Probe::function_of(const CodeUnit &unit, const Symbol &symbol)
{
	if (!event_.by_function || symbol.name.empty())
		return NO_FUNCTION;
	return spec().usdt ? functions_.number_of(symbol.name) : functions_.number_of(unit, symbol);
}

// A function can start with the inlined copy of another.
void Probe::share_site(const SiteRequest &armed, const SiteRequest &other)
{
	if (!event_.by_function)
		return;
	HitLayout &layout = layouts_[armed.cookie - 1];
	const size_t function = layouts_[other.cookie - 1].function;
	if (function == layout.function ||
	    std::count(layout.sharers.begin(), layout.sharers.end(), function))
		return;
	if (event_.detail != Detail::Calls &&
	    bytes_of(armed.statements) == bytes_of(other.statements))
		layout.sharers.push_back(function);
	else
		status_.mark_function("it shares a site with " + layout.symbol +
					      ", which has its hits",
				      function);
}

bool Probe::means_same_code(const Mapping &mapping)
{
	if (!armed())
		first_mapping_ = mapping;
	return !armed() ||
	       (mapping.same_file(*first_mapping_) &&
		mapping.start - mapping.offset == first_mapping_->start - first_mapping_->offset);
}

Result<SiteRequest> Probe::request_at_address(const ProcessCode &code)
{
	SitePlan site;
	site.address = *spec().address;
	NEE_CHECK(check_address(code, site.address));
	site.windows = windows_at(code, site.address);
	return request({code, nullptr, site}, {}, NO_FUNCTION);
}

Result<SiteRequest> Probe::request(const Scope &scope, const Symbol &symbol, size_t function)
{
	const SitePlan &site = scope.site;
	SiteRequest request{site.address, 0, site.semaphore};
	request.windows = site.windows;
	request.may_move = scope.unit && !scope.unit->source->elf &&
			   runtime_of(*scope.unit).may_move(scope.code, *scope.unit);
	request.call = call_end(scope, symbol.address);
	Operands fetched;
	// What is fetched of a call is fetched at its entry.
	const bool fetches =
		!event_.fetch.empty() && (event_.detail != Detail::Calls || site.role.entry);
	if (fetches)
		fetched = NEE_TRY(compile_fetch(event_.fetch, &scope));

	// A resumption is paired with its exit as a call would be, and is then passed over.
	const bool pairs_resumptions = site.resumes && event_.detail == Detail::Calls;
	if (!site.condition.empty() && !pairs_resumptions)
		require(site.condition, request.statements);
	Expression filter;
	if (filter_by_site_ && (event_.detail != Detail::Calls || site.role.entry)) {
		Operands names = fetched;
		names.insert(names.end(), site.operands.begin(), site.operands.end());
		filter = NEE_TRY(compile_filter(event_.filter, names));
	}
	if (pairs_resumptions && !site.condition.empty()) {
		const bool both = !filter.empty();
		filter.insert(filter.begin(), site.condition.begin(), site.condition.end());
		if (both)
			filter.push_back({LWFP_OP_LAND, 0, 0});
	}
	if (!filter.empty() && event_.detail != Detail::Calls)
		require(filter, request.statements);

	Operands shown = event_.detail == Detail::Calls ? call_operands(site, filter) : Operands();
	const size_t needed = shown.size();
	if (const Operands &values = fetches ? fetched : site.operands;
	    shows_values(event_) && (site.role.entry || !site.role.loop))
		shown.insert(shown.end(), values.begin(), values.end());
	const uint32_t first =
		NEE_TRY(emit_values(event_, scope, fetched, shown, request.statements));
	if (event_.detail == Detail::Count)
		return request;
	if (needed && !shown[needed - 1].problem.empty())
		return fail("its filter is too long");
	// Only a site that has statements reports its cookie.
	if (request.statements.empty())
		require({{LWFP_OP_CONST, 0, 1}}, request.statements);
	layouts_.push_back({std::string(symbol.name),
			    symbol.address,
			    site.address,
			    site.role,
			    {shown.begin(), shown.end()},
			    first,
			    why_unknown(shown),
			    function});
	layouts_.back().call_owner = request.call.function;
	request.cookie = layouts_.size();
	return request;
}

std::string Probe::why_unarmed(const std::vector<const ProcessCode *> &searched) const
{
	const auto &[data, file] = status_.data_match();
	if (status_.first_refusal())
		return status_.first_refusal()->message;
	if (is_bare_address())
		return "no executable memory is at that address; for one that nm gives for a file, add @IMAGE";
	if (!data.empty())
		return runtime_of(data).why_data(data) + "; that name is from " + file;
	if (!image_seen_ && !spec().image.empty())
		return "no image is called " + spec().image +
		       "; if the @ is part of the name, put the name in double quotes";
	return locator_->why_unknown(searched);
}

Status Probe::check(const std::vector<const ProcessCode *> &searched) const
{
	const Status room = set_->check_room();
	if (room && armed())
		return {};
	return Error{event_.text + ": " + (room ? why_unarmed(searched) : room.error().message)};
}

SetReport Probe::set_report() const
{
	SetReport report;
	set_->add_to(report);
	// Its programs are all that an unlisted probe is for, and it has no count to explain.
	if (!event_.listed)
		report.dropped = 0;
	return report;
}

std::string Probe::inexact() const
{
	return armed() ? status_.inexact(set_report()) : std::string();
}

Marks Probe::take_marks()
{
	return armed() ? status_.take_marks(set_report()) : Marks();
}

std::vector<std::string> Probe::labelled(std::vector<std::string> lines) const
{
	for (std::string &line : lines)
		line.insert(0, event_.text + ": ");
	return lines;
}

std::vector<std::string> Probe::warnings() const
{
	std::vector<std::string> lines = status_.warnings(set_report());
	// It has no row to carry the mark.
	if (const std::string cause = event_.listed ? "" : inexact(); !cause.empty())
		lines.push_back(cause);
	return labelled(std::move(lines));
}

std::vector<std::string> Probe::notes(bool verbose) const
{
	std::vector<std::string> lines = verbose ? status_.matches() : std::vector<std::string>();
	if (std::string used = set_->describe(); !used.empty())
		lines.push_back(std::move(used));
	return labelled(std::move(lines));
}

} // namespace nee
