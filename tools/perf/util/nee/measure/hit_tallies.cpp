// SPDX-License-Identifier: GPL-2.0
/*
 * --by and --latency, summed up in the tool. Each hit comes through a ring, so this works with
 * any back end, but can lose hits at a high rate. Each key gets a group number when it is first
 * seen; a count goes by that number, and CallPairs carries it from a call's entry to its exit.
 */
#include "nee/measure/hit_tallies.hpp"

#include "nee/measure/call_pairs.hpp"
#include "nee/measure/group_key.hpp"
#include "nee/measure/hit_stream.hpp"

namespace nee {
namespace {

// Group numbers. The first is also where CallPairs puts exits whose entry it did not see.
constexpr size_t NO_KEY = 0, NO_ROOM = 1, FIRST_KEY = 2;

Status check_timeable(const EventSpec &event)
{
	const ProbeSpec &probe = *event.probe;
	const char *text = event.text.c_str();
	if (probe.usdt || probe.address)
		return fail("%s: --latency times functions, and needs elwfp:NAME", text);
	if (probe.at_return || probe.offset)
		return fail("%s: --latency probes both ends of a call; leave out the %s", text,
			    probe.at_return ? "%return" : "+OFFSET");
	return {};
}

struct TalliedProbe {
	std::string name;
	GroupKey key;
	const Event *event = nullptr;
	const HitSource *source = nullptr;
	std::map<Key, size_t> groups = {};
	CallPairs pairs = CallPairs();
	// These are since the last rows.
	std::map<size_t, uint64_t> counts = {}; // by group, without --latency
	uint64_t undecided = 0; // entries at which the filter could not be evaluated
	uint64_t malformed = 0;
};

class HitTallies final : public Measurement {
public:
	HitTallies(Breakdown breakdown, std::optional<uint64_t> hit_cost_ns)
		: breakdown_(std::move(breakdown)), hit_cost_ns_(hit_cost_ns)
	{
	}

	Status add(EventSpec &event)
	{
		if (breakdown_.latency)
			NEE_CHECK(check_timeable(event));
		event.detail = breakdown_.latency ? Detail::Calls : Detail::Values;
		event.yield = Yield::Stream;
		// Without any --fetch, each hit would carry all of the function's parameters.
		if (!breakdown_.latency && event.fetch.empty())
			event.fetch = "nee_nothing=\\0";
		probes_.push_back(
			{event.text, NEE_TRY(GroupKey::for_probe(breakdown_.key, event))});
		return {};
	}

	Status start(Session &session, const Target &target) override
	{
		const auto end_thread = [this](pid_t tid) {
			for (TalliedProbe &probe : probes_)
				probe.pairs.end_thread(tid);
		};
		const auto gap = [this] {
			gap_ = true;
			give_up_open_calls();
		};
		const std::vector<const Event *> probes = probes_of(session);
		stream_ = NEE_TRY(
			HitStream::open(session, target, probes,
					{[this](const Hit &hit) { take(hit); }, end_thread, gap}));
		for (size_t index = 0; index < probes.size(); index++) {
			probes_[index].event = probes[index];
			probes_[index].source = &stream_->sources()[index];
		}
		return {};
	}

	Status stop() override
	{
		NEE_CHECK(stream_->finish());
		give_up_open_calls();
		stopped_ = true;
		return {};
	}

	Status take_rows(Report &report) override
	{
		for (TalliedProbe &probe : probes_)
			report.events.push_back(take_rows_of(probe, report.span_ns));
		gap_ = false;
		return {};
	}

private:
	void give_up_open_calls()
	{
		for (TalliedProbe &probe : probes_)
			probe.pairs.give_up();
	}

	size_t group_of(TalliedProbe &probe, const Hit &hit)
	{
		if (breakdown_.key.empty())
			return NO_KEY;
		auto key = probe.key.key_of(hit);
		if (const auto known = probe.groups.find(key); known != probe.groups.end())
			return known->second;
		if (keys_ == breakdown_.capacity)
			return NO_ROOM;
		return probe.groups[std::move(key)] = FIRST_KEY + keys_++;
	}

	void take(const Hit &hit)
	{
		TalliedProbe &probe = probes_[hit.source];
		if (!decode_hit(probe.event->layouts(), hit.raw, decoded_))
			probe.malformed++;
		else if (breakdown_.latency)
			pair(probe, hit);
		else
			probe.counts[group_of(probe, hit)]++;
	}

	// Such a hit has the stack pointer and, at an entry, the result of the filter if there is
	// one.
	void pair(TalliedProbe &probe, const Hit &hit)
	{
		const std::vector<Value> &values = decoded_.values;
		const bool filtered = values.size() > 1;
		probe.undecided += filtered && !values[1].known;

		CallHit end;
		end.pid = hit.pid;
		end.tid = hit.tid;
		end.time = hit.time;
		end.function = decoded_.layout->symbol_address;
		end.stack_pointer = values[0].number;
		end.role = decoded_.layout->role;
		end.chosen = !filtered || values[1].number;
		end.group = end.role.entry && end.chosen ? group_of(probe, hit) : NO_KEY;
		probe.pairs.add(end);
	}

	// A row with what all the rows of the probe have in common.
	CountRow take_common_row(TalliedProbe &probe, uint64_t span_ns) const
	{
		CountRow row(probe.name, 0, span_ns);
		add_probe_state(row, *probe.event);
		// How many hits were lost, and whose, is known only at the end.
		if (stopped_)
			row.mark_inexact(probe.source->lost, "hit", "lost");
		else if (gap_)
			row.mark_inexact("hits were lost");
		row.mark_inexact(std::exchange(probe.malformed, 0), "hit", "malformed");
		row.mark_inexact(std::exchange(probe.undecided, 0), "call",
				 "not timed, as the filter needed memory that could not be read");
		if (!breakdown_.latency)
			return row;

		row.durations.emplace();
		row.calls = CallFigures();
		if (stopped_)
			row.calls->lost_hits = probe.source->lost;
		row.calls->probe_cost_ns = hit_cost_ns_;
		return row;
	}

	// The rows of the groups that had hits.
	static std::map<size_t, CountRow> take_groups(TalliedProbe &probe, const CountRow &common)
	{
		std::map<size_t, CountRow> rows;
		for (const auto &[group, count] : std::exchange(probe.counts, {}))
			rows.emplace(group, common).first->second.value = Average(double(count));

		std::map<size_t, CallTally> tallies = probe.pairs.take_tallies();
		// A call that was not seen to begin can have had any key.
		const uint64_t unmatched = tallies.count(NO_KEY) ? tallies[NO_KEY].unmatched : 0;
		for (auto &[group, tally] : tallies) {
			CountRow &row = rows.emplace(group, common).first->second;
			row.value = Average(double(tally.durations.count()));
			row.durations = std::move(tally.durations);
			row.calls->tail_calls = tally.tail_calls;
			row.calls->abandoned = tally.abandoned;
			row.calls->unfinished = tally.unfinished;
			row.calls->unmatched = tally.unmatched;
			row.mark_inexact(tally.abandoned + tally.unfinished + unmatched, "call",
					 "seen at one end only");
		}
		return rows;
	}

	EventRows take_rows_of(TalliedProbe &probe, uint64_t span_ns) const
	{
		const CountRow common = take_common_row(probe, span_ns);
		std::map<size_t, CountRow> by_group = take_groups(probe, common);
		if (by_group.empty())
			by_group.emplace(NO_KEY, common);
		if (breakdown_.key.empty())
			return {std::move(by_group[NO_KEY])};

		EventRows rows;
		const auto add_row = [&](size_t number, Group group) {
			rows.push_back(std::move(by_group[number]));
			rows.back().group = std::move(group);
		};
		for (const auto &[key, number] : probe.groups) {
			if (by_group.count(number))
				add_row(number, probe.key.group_of(key));
		}
		if (by_group.count(NO_KEY))
			add_row(NO_KEY, probe.key.keyless(Group::Kind::NoKey));
		if (by_group.count(NO_ROOM)) {
			add_row(NO_ROOM, probe.key.keyless(Group::Kind::NoRoom));
			mark_no_room(rows.back(), uint64_t(rows.back().value.mean()));
		}
		sort_rows(rows);
		return rows;
	}

	Breakdown breakdown_;
	std::optional<uint64_t> hit_cost_ns_;
	std::vector<TalliedProbe> probes_; // in the order of the stream's sources
	size_t keys_ = 0;		   // of all probes
	std::unique_ptr<HitStream> stream_;
	DecodedHit decoded_;
	bool gap_ = false; // hits were lost since the last rows
	bool stopped_ = false;
};

} // namespace

Result<std::unique_ptr<Measurement>> tally_hits(std::vector<EventSpec> &probes,
						const Breakdown &breakdown,
						std::optional<uint64_t> hit_cost_ns)
{
	auto tallies = std::make_unique<HitTallies>(breakdown, hit_cost_ns);
	for (EventSpec &probe : probes)
		NEE_CHECK(tallies->add(probe));
	return std::unique_ptr<Measurement>(std::move(tallies));
}

} // namespace nee
