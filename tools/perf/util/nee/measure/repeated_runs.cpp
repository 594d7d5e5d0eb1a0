// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/repeated_runs.hpp"

#include <algorithm>
#include <utility>

namespace nee {
namespace {

// Equal for the rows of two runs if they are about the same key.
std::string identity_of(const CountRow &row)
{
	if (!row.group)
		return {};
	std::string identity(1, char(row.group->kind));
	for (const KeyValue &part : row.group->key) {
		identity += {char(part.known), char(part.type.kind), char(part.bytes.size())};
		identity += part.bytes;
	}
	return identity;
}

void add_calls(CallFigures &total, const CallFigures &run)
{
	total.tail_calls += run.tail_calls;
	total.abandoned += run.abandoned;
	total.unfinished += run.unfinished;
	total.unmatched += run.unmatched;
	total.lost_hits = total.lost_hits.value_or(0) + run.lost_hits.value_or(0);
	if (!total.probe_cost_ns)
		total.probe_cost_ns = run.probe_cost_ns;
}

void add_row(CountRow &total, const CountRow &run)
{
	total.value.add(run.value.mean());
	total.enabled.add(run.enabled.mean());
	total.running.add(run.running.mean());
	total.state = std::max(total.state, run.state);
	if (!total.is_inexact())
		total.inexact = run.inexact;
	if (run.durations)
		total.durations->merge(*run.durations);
	if (run.calls)
		add_calls(*total.calls, *run.calls);
}

// Such a row only says that one run had no hit.
bool is_placeholder(const CountRow &row)
{
	return row.group && row.group->kind == Group::Kind::NoKey && !row.value.mean() &&
	       !(row.calls && row.calls->unmatched);
}

} // namespace

void RepeatedRuns::add(Report run)
{
	total_.subject = run.subject;
	total_.end_ns = run.end_ns;
	total_.program_floor = run.program_floor;
	total_.seconds.add(run.seconds.mean());
	total_.events.resize(std::max(total_.events.size(), run.events.size()));
	events_.resize(total_.events.size());

	for (size_t index = 0; index < run.events.size(); index++) {
		Event &event = events_[index];
		EventRows &rows = total_.events[index];
		for (CountRow &row : run.events[index]) {
			if (event.inexact.empty())
				event.inexact = row.inexact.value_or("");
			const auto [at, fresh] =
				event.row_of_key.emplace(identity_of(row), rows.size());
			if (fresh)
				rows.push_back(std::move(row));
			else
				add_row(rows[at->second], row);
		}
	}
}

Report RepeatedRuns::take()
{
	for (size_t index = 0; index < events_.size(); index++) {
		EventRows &rows = total_.events[index];
		if (rows.size() > 1)
			rows.erase(std::remove_if(rows.begin(), rows.end(), is_placeholder),
				   rows.end());
		for (CountRow &row : rows) {
			// A run may lack the key only because it missed those hits.
			if (row.value.count() < total_.seconds.count() && !row.is_inexact())
				row.mark_inexact(events_[index].inexact);
			while (row.value.count() < total_.seconds.count())
				row.value.add(0);
			// A rare key must not be rounded to zero.
			row.fractional |= row.value.mean() > 0 && row.value.mean() < 1;
		}
		sort_rows(rows);
	}
	events_.clear();
	return std::exchange(total_, {});
}

} // namespace nee
