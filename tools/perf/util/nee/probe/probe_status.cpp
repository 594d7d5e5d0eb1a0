// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/probe_status.hpp"

#include <algorithm>
#include <cinttypes>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr size_t MAX_LINES = 3;
// A JIT can make new functions for as long as it runs.
constexpr size_t MAX_MATCHES = 10000;

std::string sites_were(uint64_t count)
{
	return format("%" PRIu64 " %s", count, count == 1 ? "site was" : "sites were");
}

} // namespace

void ProbeStatus::FirstFew::add(const std::string &line)
{
	if (std::find(lines.begin(), lines.end(), line) != lines.end())
		return;
	if (lines.size() < MAX_LINES)
		lines.push_back(line);
	else
		more = true;
}

void ProbeStatus::FirstFew::append_to(std::vector<std::string> &all) const
{
	all.insert(all.end(), lines.begin(), lines.end());
	if (more)
		all.emplace_back("and more such");
}

std::string ProbeStatus::Causes::text(const std::vector<std::string> &others) const
{
	std::vector<std::string> causes;
	if (late)
		causes.push_back(
			sites_were(late) +
			format(" found up to %.0f ms after the code appeared; calls in that gap were missed",
			       double(longest_gap) / NS_PER_MS + 0.5));
	if (refusal)
		causes.push_back(sites_were(refused) + " refused, and not counted; " +
				 refusal->message);
	causes.insert(causes.end(), others.begin(), others.end());
	lasting.append_to(causes);
	gaps.append_to(causes);

	std::string all;
	for (const std::string &cause : causes)
		all += (all.empty() ? "" : "; ") + cause;
	return all;
}

std::string ProbeStatus::Causes::take(const std::vector<std::string> &others)
{
	std::string all = text(others);
	late = longest_gap = 0;
	gaps = {};
	return all;
}

ProbeStatus::Causes &ProbeStatus::causes_of(size_t function)
{
	return function == NO_FUNCTION ? shared_ : functions_[function];
}

void ProbeStatus::note_armed(const CodeUnit *unit, std::string_view symbol, size_t sites,
			     size_t function)
{
	whole_.armed = causes_of(function).armed = true;
	if (unit && matches_.size() < MAX_MATCHES)
		matches_[{unit->source->path, std::string(symbol)}] = sites;
	else if (unit)
		more_matches_ = true;
}

void ProbeStatus::note_data(const CodeUnit &unit, std::string_view symbol)
{
	if (data_match_.first.empty())
		data_match_ = {std::string(symbol), unit.source->path};
}

void ProbeStatus::note_refusal(const std::string &place, const Error &error, size_t function)
{
	for (Causes *causes : {&whole_, &causes_of(function)}) {
		if (!causes->refused++)
			causes->refusal =
				Error{"cannot probe " + place + ": " + error.message, error.code};
	}
}

void ProbeStatus::note_late(uint64_t since, size_t function)
{
	const uint64_t gap = monotonic_ns() - since;
	for (Causes *causes : {&whole_, &causes_of(function)}) {
		causes->late++;
		causes->longest_gap = std::max(causes->longest_gap, gap);
	}
}

void ProbeStatus::mark_inexact(const std::string &cause, size_t function)
{
	whole_.lasting.add(cause);
	mark_function(cause, function);
}

void ProbeStatus::mark_gap(const std::string &cause, size_t function)
{
	whole_.gaps.add(cause);
	causes_of(function).gaps.add(cause);
}

void ProbeStatus::mark_function(const std::string &cause, size_t function)
{
	causes_of(function).lasting.add(cause);
}

std::vector<std::string> ProbeStatus::causes_in(const SetReport &report) const
{
	std::vector<std::string> causes;
	if (report.overwritten)
		causes.push_back(sites_were(report.overwritten) +
				 " overwritten by the program; calls since then were missed");
	if (report.failed)
		causes.push_back(sites_were(report.failed) +
				 " lost for want of memory or quota; calls since then were missed");
	if (report.unreadable > unreadable_taken_)
		causes.push_back(format(
			"%" PRIu64
			" hits were not counted, because the filter needed memory that could not be read",
			report.unreadable - unreadable_taken_));
	causes.insert(causes.end(), report.inexact.begin(), report.inexact.end());
	return causes;
}

std::string ProbeStatus::inexact(const SetReport &report) const
{
	return whole_.text(causes_in(report));
}

Marks ProbeStatus::take_marks(const SetReport &report)
{
	const std::vector<std::string> of_set = causes_in(report);
	unreadable_taken_ = report.unreadable;
	Marks marks{whole_.take(of_set), shared_.take(of_set), {}};
	for (auto &[number, causes] : functions_)
		marks.functions.push_back({number, causes.armed, causes.take()});
	return marks;
}

std::vector<std::string> ProbeStatus::warnings(const SetReport &report) const
{
	std::vector<std::string> lines;
	warnings_.append_to(lines);
	if (report.dropped)
		lines.push_back(format("%" PRIu64
				       " hits were dropped by a BPF program that returned 0",
				       report.dropped));
	lines.insert(lines.end(), report.warnings.begin(), report.warnings.end());
	return lines;
}

std::vector<std::string> ProbeStatus::matches() const
{
	std::vector<std::string> lines;
	for (const auto &[match, sites] : matches_)
		lines.push_back(format("matched %s in %s, at %zu %s", match.second.c_str(),
				       match.first.c_str(), sites, sites == 1 ? "site" : "sites"));
	if (more_matches_)
		lines.push_back(format("only the first %zu matches are listed", MAX_MATCHES));
	return lines;
}

} // namespace nee
