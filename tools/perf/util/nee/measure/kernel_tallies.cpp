// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/kernel_tallies.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/expr/filter.hpp"
#include "nee/expr/scanner.hpp"

namespace nee {
namespace {

struct CallEnds {
	std::string entry;
	std::string exit;
};

std::optional<CallEnds> system_call_of(std::string_view name)
{
	for (const std::string system : {"syscalls:sys_", "raw_syscalls:sys_"}) {
		if (consume(name, system + "enter") || consume(name, system + "exit"))
			return CallEnds{system + "enter" + std::string(name),
					system + "exit" + std::string(name)};
	}
	return std::nullopt;
}

bool may_not_return(std::string_view entry)
{
	return entry == "raw_syscalls:sys_enter" || starts_with(entry, "syscalls:sys_enter_exit") ||
	       starts_with(entry, "syscalls:sys_enter_execve");
}

// The kernel applies its own filters only after programs have run.
Result<Expression> compile_for(const Tracepoint &tracepoint, const std::string &filter)
{
	if (filter.empty())
		return Expression();
	const Result<Filter> parsed = parse_filter(filter, NameScope(&tracepoint.fields));
	if (!parsed)
		return fail("%s: %s", tracepoint.name.c_str(), parsed.error().message.c_str());
	return parsed->code;
}

using Buckets = std::map<size_t, Tally>;

// The hits of one key between two readings. The longest call of that time is not kept, so the
// longest so far in its bucket stands in.
Histogram hits_between(Buckets before, const Buckets &now)
{
	Histogram hits(0);
	for (const auto &[log2, tally] : now)
		hits.add_bucket(hits.bucket_of(1ULL << log2), tally.count - before[log2].count,
				tally.total_ns - before[log2].total_ns, tally.max_ns);
	return hits;
}

} // namespace

Status KernelTallies::add_probe(EventSpec &event)
{
	const GroupKey key = NEE_TRY(GroupKey::for_probe(breakdown_.key, event, true));
	sources_.push_back({key.sources(), {}});
	events_.push_back({event.text, key});
	return {};
}

Status KernelTallies::add_perf_events(const EventSpec &event, std::vector<EventSpec> &others)
{
	const std::vector<PerfEvent> all = NEE_TRY(expand_perf_events(event.text));
	const auto takes = [&](const PerfEvent &each) {
		return each.tracepoint &&
		       (!breakdown_.key.empty() || system_call_of(each.tracepoint->name));
	};
	// Left unsplit, a group such as {cycles,instructions} stays a group.
	if (std::none_of(all.begin(), all.end(), takes)) {
		others.push_back(event);
		return {};
	}
	for (const PerfEvent &each : all) {
		if (takes(each))
			NEE_CHECK(add_tracepoint(each, event.filter));
		else
			others.push_back({each.name, std::nullopt, event.filter});
	}
	return {};
}

Status KernelTallies::add_tracepoint(const PerfEvent &event, const std::string &filter)
{
	Tracepoint entry = *event.tracepoint;
	std::optional<Tracepoint> exit;
	if (const auto call = breakdown_.latency ? system_call_of(entry.name) : std::nullopt) {
		entry = NEE_TRY(find_tracepoint(call->entry));
		exit = NEE_TRY(find_tracepoint(call->exit));
	}

	const GroupKey key =
		NEE_TRY(GroupKey::for_tracepoint(breakdown_.key, entry, exit ? &*exit : nullptr));
	sources_.push_back({key.sources(), NEE_TRY(compile_for(*event.tracepoint, filter)),
			    entry.id != event.tracepoint->id});
	// A string argument may be in a page that only the call itself will bring in.
	sources_.back().retried = starts_with(entry.name, "syscalls:sys_enter_") &&
				  !may_not_return(entry.name) &&
				  sources_.back().reads_user_strings();
	events_.push_back({event.name, key, std::move(entry), std::move(exit)});
	return {};
}

bool KernelTallies::times_any() const
{
	return std::any_of(events_.begin(), events_.end(),
			   [](const TalliedEvent &event) { return event.exit; });
}

Status KernelTallies::load(std::vector<EventSpec> &probes)
{
	if (events_.size() > MAX_AGGREGATED_EVENTS)
		return fail("--by and --latency take at most %zu events", MAX_AGGREGATED_EVENTS);
	aggregator_ = NEE_TRY(Aggregator::create(sources_, breakdown_.capacity, times_any()));

	auto probe = probes.begin();
	for (size_t index = 0; index < events_.size(); index++) {
		TalliedEvent &event = events_[index];
		if (event.entry)
			continue;
		event.programs.push_back(
			NEE_TRY(aggregator_->counting_program(index, BPF_PROG_TYPE_KPROBE)));
		probe++->programs.push_back({event.programs.back().get(), 0});
	}
	return {};
}

Status KernelTallies::start(Session &session, const Target &target)
{
	if (session.pid() && std::any_of(events_.begin(), events_.end(),
					 [](const TalliedEvent &event) { return event.entry; }))
		aggregator_->restrict_to(NEE_TRY(follow_tasks(target, session)));

	const std::vector<const Event *> probes = probes_of(session);
	auto probe = probes.begin();
	for (size_t index = 0; index < events_.size(); index++) {
		TalliedEvent &event = events_[index];
		if (!event.entry)
			event.probe = *probe++;
		else if (const Status attached = attach_tracepoint(index); !attached)
			return fail("%s: %s", event.name.c_str(), attached.error().message.c_str());
	}
	return {};
}

Status KernelTallies::attach_tracepoint(size_t index)
{
	TalliedEvent &event = events_[index];
	const auto put = [&](Result<Fd> program, const Tracepoint &place) -> Status {
		event.programs.push_back(NEE_TRY(std::move(program)));
		links_.push_back(NEE_TRY(attach_to_tracepoint(event.programs.back(), place.id)));
		return {};
	};
	if (sources_[index].retried)
		NEE_CHECK(put(aggregator_->retry_program(index, bool(event.exit)),
			      NEE_TRY(find_tracepoint(system_call_of(event.entry->name)->exit))));
	if (!event.exit)
		return put(aggregator_->counting_program(index, BPF_PROG_TYPE_TRACEPOINT),
			   *event.entry);

	if (may_not_return(event.entry->name))
		links_.push_back(NEE_TRY(attach_program(
			NEE_TRY(aggregator_->forgetting_program(index)), "sched_process_exit")));
	NEE_CHECK(put(aggregator_->exit_program(index), *event.exit));
	return put(aggregator_->entry_program(index), *event.entry);
}

Status KernelTallies::take_rows(Report &report)
{
	std::vector<Aggregate> now = NEE_TRY(aggregator_->read());
	for (size_t index = 0; index < events_.size(); index++)
		report.events.push_back(
			rows_since(events_[index], std::move(now[index]), report.span_ns));
	return {};
}

EventRows KernelTallies::rows_since(TalliedEvent &event, Aggregate now, uint64_t span_ns) const
{
	const uint64_t no_room = now.without_room - event.reported.without_room;
	uint64_t misses = 0;
	for (const Fd &program : event.programs)
		misses += missed_hits(program);

	CountRow common(event.name, 0, span_ns);
	common.inexact.emplace();
	if (event.probe)
		add_probe_state(common, *event.probe);
	common.mark_inexact(now.untimed - event.reported.untimed, "call",
			    "not timed, as too many were in progress; raise --map-nr-entries");
	common.mark_inexact(now.unreadable - std::min(now.unreadable, event.reported.unreadable),
			    "hit",
			    "not counted, as the filter needed memory that could not be read");
	common.mark_inexact(misses - std::exchange(event.reported_misses, misses), "hit",
			    "missed, as the CPU was already in BPF code");

	EventRows rows;
	const auto add_row = [&](Group group, uint64_t count, Histogram durations) {
		CountRow &row = rows.emplace_back(common);
		row.value = Average(double(count));
		// Each bucket of a histogram needs room of its own, so any key can have been
		// refused.
		if (event.exit || group.kind == Group::Kind::NoRoom)
			mark_no_room(row, no_room);
		row.group = std::move(group);
		if (event.exit)
			row.durations = std::move(durations);
	};
	for (const auto &[key, buckets] : now.tallies) {
		const Histogram hits = hits_between(event.reported.tallies[key], buckets);
		if (hits.count())
			add_row(event.key.group_of(key), hits.count(), hits);
	}
	if (no_room || rows.empty())
		add_row(event.key.keyless(no_room ? Group::Kind::NoRoom : Group::Kind::NoKey),
			no_room, Histogram(0));
	sort_rows(rows);
	event.reported = std::move(now);
	return rows;
}

} // namespace nee
