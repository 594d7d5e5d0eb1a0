// SPDX-License-Identifier: GPL-2.0
/*
 * --by and --latency, summed up in the tool. Where the key is at most the function, a site may
 * keep its own count or histogram, and then loses nothing. All other hits come through a ring,
 * which works with any back end but can lose hits at a high rate. The two are added up here.
 *
 * Each of the two ways takes off the cost of the nested calls that it timed itself, and cannot
 * see the other's. Rows in which that may matter are marked.
 *
 * Each key gets a group number when it is first seen. A count goes by that number, and CallPairs
 * carries it from a call's entry to its exit.
 */
#include "nee/measure/hit_tallies.hpp"

#include "nee/measure/call_pairs.hpp"
#include "nee/measure/group_key.hpp"
#include "nee/measure/hit_stream.hpp"

namespace nee {
namespace {

// Group numbers.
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

struct KeyGroup {
	size_t number;
	size_t function;
};

struct TalliedProbe {
	std::string name;
	GroupKey key;
	const Event *event = nullptr;
	const HitSource *source = nullptr;
	std::map<Key, KeyGroup> groups = {};
	CallPairs pairs = CallPairs();
	// These are since the last rows.
	std::map<size_t, uint64_t> counts = {}; // by group, without --latency
	std::map<uint64_t, SiteTally> sites = {};
	uint64_t undecided = 0; // entries at which the filter could not be evaluated
	uint64_t malformed = 0;
};

// What the hits of one way of timing have cost the target.
struct Tolls {
	double total_ns = 0;
	uint64_t least_ns = UINT64_MAX; // for one call

	void add(uint64_t call_ns, double calls)
	{
		total_ns += double(call_ns) * calls;
		least_ns = calls ? std::min(least_ns, call_ns) : least_ns;
	}

	// The most of that which can lie within these calls.
	double most_in(const Histogram &durations) const
	{
		if (!total_ns || durations.max() < least_ns)
			return 0;
		double room = 0, end = 1;
		for (const uint64_t calls : durations.log2_counts()) {
			end *= 2;
			room += end > double(least_ns) ? end * double(calls) : 0;
		}
		return std::min(room, total_ns);
	}
};

// Of all probes. A stub that times calls knows of the hits of other stubs, but not of traps.
struct AllTolls {
	Tolls kept;    // of the calls that stubs timed
	Tolls trapped; // of the calls that began with a trap
	double streamed_ns = 0;
};

void add_calls(CallTally &sum, const SiteTally &site, const AllTolls &tolls)
{
	sum.durations.merge(site.durations);
	ProbeTime in_stubs{site.probe_cost_ns * site.durations.count() + site.nested_ns};
	in_stubs.nested_ns = site.nested_ns;
	sum.taken_off += in_stubs;
	sum.unseen_ns += std::min(double(site.unsure_ns), tolls.kept.total_ns + tolls.streamed_ns) +
			 tolls.trapped.most_in(site.durations);
	sum.tail_calls += site.tail_calls;
	sum.abandoned += site.abandoned;
	sum.unfinished += site.unfinished;
	sum.unmatched += site.unmatched;
}

// `strays` are calls that were not seen to begin, and may have had this row's key.
void fill_in(CountRow &row, CallTally tally, uint64_t strays)
{
	const uint64_t timed = tally.durations.count();
	row.value = Average(double(timed));
	row.durations = std::move(tally.durations);
	row.calls->tail_calls = tally.tail_calls;
	row.calls->abandoned = tally.abandoned;
	row.calls->unfinished = tally.unfinished;
	row.calls->unmatched = tally.unmatched;
	if (timed && tally.taken_off.ns)
		row.calls->probe_cost_ns = tally.taken_off.ns / timed;
	row.mark_inexact(tally.abandoned + tally.unfinished + tally.unmatched + strays, "call",
			 "seen at one end only");
	// A few long calls make the total right, and leave the percentiles as they are.
	const double typical_ns =
		std::min(row.total_ns(), double(row.durations->percentile(50)) * double(timed));
	if (const char *doubt = tally.taken_off.doubt(typical_ns, timed))
		row.mark_inexact(doubt);
	else if (!is_tolerable(tally.unseen_ns, row.total_ns(), timed))
		row.mark_inexact(UNSEEN_COST);
}

class HitTallies final : public Measurement {
public:
	explicit HitTallies(Breakdown breakdown)
		: breakdown_(std::move(breakdown)),
		  by_site_(breakdown_.key.empty() || breakdown_.is_symbol_only())
	{
	}

	Status add(EventSpec &event)
	{
		if (breakdown_.latency)
			NEE_CHECK(check_timeable(event));
		event.detail = breakdown_.latency ? Detail::Calls : Detail::Values;
		event.yield = !by_site_		   ? Yield::Stream
			      : breakdown_.latency ? Yield::Durations
						   : Yield::Totals;
		// Without any --fetch, each hit would carry all of the function's parameters.
		if (!by_site_ && !breakdown_.latency && event.fetch.empty())
			event.fetch = "nee_nothing=\\0";
		probes_.push_back(
			{event.text, NEE_TRY(GroupKey::for_probe(breakdown_.key, event, false))});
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
			// Sites have been counting since they were armed.
			probes[index]->sites()->take_tallies(false);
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
		for (TalliedProbe &probe : probes_) {
			probe.sites = probe.event->sites()->take_tallies(stopped_);
			// About half of a call's cost falls between its time stamps.
			for (const auto &[cookie, site] : probe.sites)
				tolls_.kept.add(2 * site.probe_cost_ns,
						double(site.durations.count()));
		}
		for (TalliedProbe &probe : probes_)
			report.events.push_back(take_rows_of(probe, report));
		gap_ = false;
		tolls_ = {};
		return {};
	}

private:
	using RowsByGroup = std::map<size_t, CountRow>;

	void give_up_open_calls()
	{
		for (TalliedProbe &probe : probes_)
			probe.pairs.give_up();
	}

	// Without a hit, the key is known only as far as it is the function.
	size_t group_of(TalliedProbe &probe, const Hit *hit, size_t function)
	{
		if (breakdown_.key.empty())
			return NO_KEY;
		auto key = probe.key.key_of(hit, function);
		if (const auto known = probe.groups.find(key); known != probe.groups.end())
			return known->second.number;
		// Functions are bounded by the target's code, and its data are not.
		if (hit && !by_site_ && keys_ >= breakdown_.capacity)
			return NO_ROOM;
		probe.groups[std::move(key)] = {FIRST_KEY + keys_, function};
		return FIRST_KEY + keys_++;
	}

	void count(TalliedProbe &probe, const Hit *hit, const HitLayout &site, uint64_t hits)
	{
		probe.counts[group_of(probe, hit, site.function)] += hits;
		for (const size_t function : site.sharers)
			probe.counts[group_of(probe, hit, function)] += hits;
	}

	void take(const Hit &hit)
	{
		TalliedProbe &probe = probes_[hit.source];
		if (!decode_hit(probe.event->layouts(), hit.raw, decoded_))
			probe.malformed++;
		else if (breakdown_.latency)
			pair(probe, hit);
		else
			count(probe, &hit, *decoded_.layout, 1);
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
		end.function = decoded_.layout->call_owner;
		end.stack_pointer = values[0].number;
		end.role = decoded_.layout->role;
		end.chosen = !filtered || values[1].number;
		end.tolls = hit.tolls;
		tolls_.streamed_ns += double(hit.tolls.own.ns);
		if (end.role.entry && hit.tolls.own.in_traps_ns)
			tolls_.trapped.add(2 * hit.tolls.own.ns, 1);
		if (by_site_ || (end.role.entry && end.chosen))
			end.group = group_of(probe, &hit, decoded_.layout->function);
		probe.pairs.add(end);
	}

	// A row with what all the rows of the probe have in common.
	CountRow take_common_row(TalliedProbe &probe, const Marks &marks, uint64_t span_ns) const
	{
		CountRow row(probe.name, 0, span_ns);
		if (!probe.event->check())
			row.state = CountRow::State::NotCounted;
		row.mark_inexact(breakdown_.has_symbol() ? marks.shared : marks.whole);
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

		if (probe.source->cost_unknown)
			row.mark_inexact(UNKNOWN_COST);
		row.durations.emplace();
		row.calls = CallFigures();
		if (stopped_)
			row.calls->lost_hits = probe.source->lost;
		return row;
	}

	// Adds to `calls`, or to the probe's counts.
	void add_site_tallies(TalliedProbe &probe, std::map<size_t, CallTally> &calls)
	{
		const HitLayouts &layouts = probe.event->layouts();
		for (const auto &[cookie, tally] : std::exchange(probe.sites, {})) {
			if (cookie - 1 >= layouts.size())
				continue;
			const HitLayout &site = layouts[cookie - 1];
			const bool has_calls = tally.durations.count() || tally.abandoned ||
					       tally.unfinished || tally.unmatched;
			if (breakdown_.latency && has_calls)
				add_calls(calls[group_of(probe, nullptr, site.function)], tally,
					  tolls_);
			else if (!breakdown_.latency && tally.hits)
				count(probe, nullptr, site, tally.hits);
		}
	}

	// The rows of the groups that had hits.
	static RowsByGroup rows_with_hits(TalliedProbe &probe, std::map<size_t, CallTally> calls,
					  const CountRow &common)
	{
		RowsByGroup rows;
		for (const auto &[group, hits] : std::exchange(probe.counts, {}))
			rows.emplace(group, common).first->second.value = Average(double(hits));
		const uint64_t strays = calls.count(NO_KEY) ? calls[NO_KEY].unmatched : 0;
		for (auto &[group, tally] : calls)
			fill_in(rows.emplace(group, common).first->second, std::move(tally),
				group == NO_KEY ? 0 : strays);
		return rows;
	}

	// Marks each function's rows. One that had no hit gets a row if it is marked, or else if
	// it is armed and `with_uncalled`.
	void add_functions(TalliedProbe &probe, const Marks &marks, const CountRow &common,
			   bool with_uncalled, RowsByGroup &rows)
	{
		std::multimap<size_t, CountRow *> rows_of;
		for (const auto &[key, group] : probe.groups) {
			if (const auto row = rows.find(group.number); row != rows.end())
				rows_of.emplace(group.function, &row->second);
		}
		for (const auto &[function, armed, cause] : marks.functions) {
			const auto [first, end] = rows_of.equal_range(function);
			for (auto row = first; row != end; ++row)
				row->second->mark_inexact(cause);
			if (first != end || (cause.empty() && !with_uncalled))
				continue;
			CountRow &row = rows[group_of(probe, nullptr, function)] = common;
			row.mark_inexact(cause);
			if (!armed)
				row.state = CountRow::State::NotCounted;
		}
	}

	EventRows take_rows_of(TalliedProbe &probe, const Report &report)
	{
		std::map<size_t, CallTally> calls = probe.pairs.take_tallies();
		for (auto &[group, tally] : calls)
			tally.unseen_ns = tolls_.kept.most_in(tally.durations);
		add_site_tallies(probe, calls);
		const auto marks = probe.event->take_marks();
		const CountRow common = take_common_row(probe, marks, report.span_ns);
		RowsByGroup by_group = rows_with_hits(probe, std::move(calls), common);
		add_functions(probe, marks, common, by_site_ && !report.is_interval, by_group);
		if (by_group.empty())
			by_group.emplace(NO_KEY, common);
		if (breakdown_.key.empty())
			return {std::move(by_group[NO_KEY])};

		EventRows rows;
		rows.reserve(by_group.size());
		const auto add_row = [&](size_t number, Group group) {
			rows.push_back(std::move(by_group[number]));
			rows.back().group = std::move(group);
		};
		for (const auto &[key, group] : probe.groups) {
			if (by_group.count(group.number))
				add_row(group.number,
					probe.key.group_of(key, &probe.event->functions()));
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
	bool by_site_;			   // a hit's site decides its key
	std::vector<TalliedProbe> probes_; // in the order of the stream's sources
	size_t keys_ = 0;		   // of all probes
	std::unique_ptr<HitStream> stream_;
	DecodedHit decoded_;
	// These are since the last rows.
	AllTolls tolls_;
	bool gap_ = false; // hits were lost
	bool stopped_ = false;
};

} // namespace

Result<std::unique_ptr<Measurement>> tally_hits(std::vector<EventSpec> &probes,
						const Breakdown &breakdown)
{
	auto tallies = std::make_unique<HitTallies>(breakdown);
	for (EventSpec &probe : probes)
		NEE_CHECK(tallies->add(probe));
	return std::unique_ptr<Measurement>(std::move(tallies));
}

} // namespace nee
