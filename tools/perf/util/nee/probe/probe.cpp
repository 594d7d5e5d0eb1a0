// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/probe.hpp"

#include <algorithm>
#include <asm/perf_regs.h>
#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/expr/filter.hpp"
#include "nee/probe/boundary.hpp"
#include "nee/probe/bpf_probes.hpp"
#include "nee/probe/fetch.hpp"

namespace nee {
namespace {

constexpr size_t MAX_DOUBTS = 3;

std::string sites(uint64_t count)
{
	return format("%" PRIu64 " %s", count, count == 1 ? "site was" : "sites were");
}

void require(const Expression &condition, Expression &program)
{
	program.insert(program.end(), condition.begin(), condition.end());
	program.push_back({LWFP_OP_REQUIRE, 0, 0});
}

// The stack pointer tells which call a hit belongs to.
Operands call_operands(const SitePlan &site, const Expression &filter)
{
	Operands operands{{{"sp", {}, {}}, {{LWFP_OP_REG, 0, PERF_REG_X86_SP}}}};
	if (!site.stack_position.empty())
		operands.front().code = site.stack_position;
	if (!filter.empty())
		operands.push_back({{"chosen", {}, {}}, filter});
	return operands;
}

} // namespace

Probe::Probe(const EventSpec &event)
	: event_(event), image_(spec().image),
	  locator_(spec().usdt ? locate_usdt(event) : locate_by_name(event))
{
}

Result<std::unique_ptr<Probe>> Probe::create(const EventSpec &event, Backend &backend, bool inherit)
{
	std::unique_ptr<Probe> probe(new Probe(event));
	Expression filter;
	// To pair calls takes all their hits, so there the filter only marks an entry.
	if (!event.filter.empty())
		probe->filter_by_site_ =
			NEE_TRY(filter_needs_names(event.filter)) || event.detail == Detail::Calls;
	if (!event.filter.empty() && !probe->filter_by_site_)
		filter = NEE_TRY(compile_filter(event.filter, {}));
	probe->set_ = NEE_TRY(backend.create_set(filter, inherit));
	NEE_CHECK(attach_programs(event, *probe->set_));
	return probe;
}

std::vector<Match> Probe::matches(const CodeUnit &unit)
{
	if (spec().address && spec().image.empty())
		return {};
	outcome_.image_seen = outcome_.image_seen || image_.admits(*unit.source);
	return locator_->matches(unit);
}

Result<std::vector<SiteRequest>> Probe::requests(const ProcessCode &code, const CodeUnit &unit,
						 const Match &match)
{
	const bool with_operands =
		filter_by_site_ || event_.detail == Detail::Values || event_.program_values;
	auto plan = NEE_TRY(locator_->plan(code, unit, match, with_operands));
	std::vector<SiteRequest> sites;
	std::optional<Error> left_out;
	for (const SitePlan &site : plan.sites) {
		Result<SiteRequest> made = request({code, &unit, site}, match.symbol);
		// There is no result to filter on yet, but the other exits have one.
		if (!made && site.role.tail_call && !site.role.entry)
			left_out = made.error();
		else
			sites.push_back(NEE_TRY(std::move(made)));
	}
	if (left_out && sites.empty())
		return *left_out;
	if (left_out)
		plan.doubts.push_back(std::string(match.symbol.name) +
				      "'s tail calls are left out: " + left_out->message);

	for (const std::string &cause : plan.inexact)
		mark_inexact(cause);
	std::vector<std::string> &doubts = outcome_.doubts;
	for (const std::string &doubt : plan.doubts) {
		if (std::find(doubts.begin(), doubts.end(), doubt) == doubts.end() &&
		    outcome_.doubted++ < MAX_DOUBTS)
			doubts.push_back(doubt);
	}
	return sites;
}

Result<SiteRequest> Probe::request_at_address(const ProcessCode &code)
{
	SitePlan site;
	site.address = *spec().address;
	NEE_CHECK(check_address(code, site.address));
	return request({code, nullptr, site}, {});
}

Result<SiteRequest> Probe::request(const Scope &scope, const Symbol &symbol)
{
	const SitePlan &site = scope.site;
	SiteRequest request{site.address, 0, site.semaphore};
	Operands fetched;
	if (!event_.fetch.empty())
		fetched = NEE_TRY(compile_fetch(event_.fetch, &scope));

	if (!site.condition.empty())
		require(site.condition, request.program);
	Expression filter;
	if (filter_by_site_ && (event_.detail != Detail::Calls || site.role.entry)) {
		Operands names = fetched;
		names.insert(names.end(), site.operands.begin(), site.operands.end());
		filter = NEE_TRY(compile_filter(event_.filter, names));
	}
	if (!filter.empty() && event_.detail != Detail::Calls)
		require(filter, request.program);

	Operands shown = event_.fetch.empty() ? site.operands : fetched;
	if (event_.detail != Detail::Values)
		shown = event_.detail == Detail::Calls ? call_operands(site, filter) : Operands();
	const uint32_t first = NEE_TRY(emit_values(event_, scope, fetched, shown, request.program));
	if (event_.detail == Detail::Count)
		return request;
	if (event_.detail == Detail::Calls && !shown.back().problem.empty())
		return fail("its filter is too long");
	// Only a site that has a program reports its cookie.
	if (request.program.empty())
		require({{LWFP_OP_CONST, 0, 1}}, request.program);
	layouts_.push_back({std::string(symbol.name),
			    symbol.address,
			    site.address,
			    site.role,
			    {shown.begin(), shown.end()},
			    first});
	request.cookie = layouts_.size();
	return request;
}

void Probe::mark_inexact(const std::string &cause)
{
	if (inexact_.size() < MAX_DOUBTS &&
	    std::find(inexact_.begin(), inexact_.end(), cause) == inexact_.end())
		inexact_.push_back(cause);
}

std::string Probe::inexact() const
{
	std::string causes;
	for (const std::string &cause : inexact_)
		causes += (causes.empty() ? "" : "; ") + cause;
	return causes;
}

bool Probe::hopeless() const
{
	return outcome_.indirect_by_name || (!outcome_.armed && outcome_.refusal);
}

std::string Probe::why_unarmed(const std::vector<const ProcessCode *> &searched) const
{
	if (!outcome_.indirect_match.empty())
		return outcome_.indirect_match +
		       " is an IFUNC, which only picks an implementation at load time; probe the implementations by name, or choose another file with @IMAGE";
	if (outcome_.refusal)
		return outcome_.refusal->message;
	if (spec().address && spec().image.empty())
		return "no executable memory is at that address";
	if (starts_with(outcome_.data_match, "JS:"))
		return "it matches only bytecode, which is data ('" + outcome_.data_match +
		       "'); V8 compiles a function once it is hot, or at once with node --always-sparkplug";
	if (!outcome_.data_match.empty())
		return "it matches only data, which is not executable ('" + outcome_.data_match +
		       "')";
	if (!outcome_.image_seen && !spec().image.empty())
		return "no image is called " + spec().image +
		       "; if the @ is part of the name, put the name in double quotes";
	return locator_->why_unknown(searched);
}

Status Probe::check(const std::vector<const ProcessCode *> &searched) const
{
	if (outcome_.armed && !outcome_.indirect_by_name)
		return {};
	return Error{event_.text + ": " + why_unarmed(searched)};
}

std::vector<std::string> Probe::warnings() const
{
	std::vector<std::string> lines;
	if (!outcome_.armed || outcome_.indirect_by_name)
		return lines;
	const auto warn = [&](const std::string &line) {
		lines.push_back(event_.text + ": " + line);
	};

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
	for (const std::string &doubt : outcome_.doubts)
		warn(doubt);
	if (outcome_.doubted > MAX_DOUBTS)
		warn(format("and %" PRIu64 " more such", outcome_.doubted - MAX_DOUBTS));
	if (const uint64_t dropped = event_.listed ? dropped_hits(*set_) : 0)
		warn(format("%" PRIu64 " hits were dropped by a BPF program that returned 0",
			    dropped));
	const SiteLosses losses = set_->losses();
	if (losses.overwritten)
		warn(sites(losses.overwritten) +
		     " overwritten by the program; calls since then were missed");
	if (losses.failed)
		warn(sites(losses.failed) +
		     " lost for want of memory or quota; calls since then were missed");
	if (losses.unreadable)
		warn(format(
			"%" PRIu64
			" hits were not counted, because the filter needed memory that could not be read",
			losses.unreadable));
	return lines;
}

} // namespace nee
