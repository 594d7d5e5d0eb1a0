// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/stat.hpp"

#include <algorithm>
#include <cinttypes>

#include "nee/backend/router.hpp"
#include "nee/base/text.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/measure/call_pairs.hpp"
#include "nee/measure/counters.hpp"
#include "nee/measure/hit_stream.hpp"
#include "nee/output/latency.hpp"

namespace nee {
namespace {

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

// One event's calls since they were last printed.
struct Timing {
	CallPairs pairs;
	Histogram durations;
	CallTally printed;
	uint64_t undecided = 0; // the filter could not be evaluated

	void add_to(CountRow &row)
	{
		const CallTally &tally = pairs.tally(), before = std::exchange(printed, tally);
		const auto note = [&](const char *key, uint64_t count, const char *meaning) {
			row.add_number(key, count);
			if (count)
				row.details += format("%18" PRIu64 "      %s\n", count, meaning);
		};
		row.value.add(double(durations.count()));
		add_latency(row, Latency::of(std::exchange(durations, {})));
		note("tail_calls", tally.tail_calls - before.tail_calls,
		     "of these left by a tail call, and were timed up to the jump");
		note("abandoned", tally.abandoned - before.abandoned,
		     "abandoned, as by longjmp or an exception");
		note("unfinished", tally.unfinished - before.unfinished, "not seen to end");
		note("unmatched", tally.unmatched - before.unmatched, "not seen to begin");
	}
};

class LatencyStat {
public:
	explicit LatencyStat(StatOptions options) : options_(std::move(options)), output_(options_)
	{
		// Counters are opened for the events that come before the probes.
		std::vector<EventSpec> &events = options_.events;
		counted_.assign(events.begin(), std::stable_partition(events.begin(), events.end(),
								      [](const EventSpec &event) {
									      return !event.probe;
								      }));
		timings_.resize(events.size() - counted_.size());
	}

	Result<int> run()
	{
		if (options_.repeat != 1)
			return fail("-r cannot be used with --latency");
		for (size_t index = counted_.size(); index < options_.events.size(); index++) {
			NEE_CHECK(check_timeable(options_.events[index]));
			options_.events[index].detail = Detail::Calls;
		}
		cost_ = NEE_TRY(Router::open(options_.target.backend))->hit_cost();

		session_ = NEE_TRY(Session::open(options_.target, options_.events, false));
		const auto stream = NEE_TRY(HitStream::open(*session_, options_.target,
							    options_.events, handlers(), true));
		counters_ = NEE_TRY(Counters::open(*session_, options_.target, counted_));
		previous_.resize(counters_.list().size());
		NEE_CHECK(output_.open());
		if (options_.interval_ms) {
			output_.print(options_.format.interval_heading());
			session_->every(options_.interval_ms, [&] { print(nullptr); });
		}
		NEE_CHECK(session_->run());
		if (!session_->launch_status())
			return report_outcome(*session_);

		NEE_CHECK(stream->finish());
		give_up_open_calls();
		print(stream.get());
		output_.print_maps();
		warn_of_losses(*stream);
		const int status = report_outcome(*session_);
		NEE_CHECK(output_.status());
		return status;
	}

private:
	Timing &timing_of(size_t event) { return timings_[event - counted_.size()]; }

	HitStream::Handlers handlers()
	{
		const auto end_thread = [this](pid_t tid) {
			for (Timing &timing : timings_)
				timing.pairs.end_thread(tid);
		};
		return {[this](const Hit &hit) { take(hit); }, end_thread,
			[this] { give_up_open_calls(); }};
	}

	void give_up_open_calls()
	{
		for (Timing &timing : timings_)
			timing.pairs.give_up();
	}

	void take(const Hit &hit)
	{
		if (!decode_hit(session_->layouts(hit.event), hit.raw, decoded_))
			return;
		Timing &timing = timing_of(hit.event);
		const std::vector<Value> &values = decoded_.values;
		const bool filtered = values.size() > 1;
		timing.undecided += filtered && !values[1].known;
		if (const auto duration = timing.pairs.add({hit.pid, hit.tid, hit.time,
							    decoded_.layout->symbol_address,
							    values[0].number, decoded_.layout->role,
							    !filtered || values[1].number}))
			timing.durations.add(*duration);
	}

	// How many hits were lost is known only once the stream has `finished`.
	Result<std::vector<CountRow>> take_rows(uint64_t now, const HitStream *finished)
	{
		std::vector<CountRow> rows;
		const uint64_t elapsed = now - std::exchange(printed_at_, now);
		for (size_t index = counted_.size(); index < options_.events.size(); index++) {
			CountRow &row = rows.emplace_back();
			row.event = options_.events[index].text;
			row.enabled.add(double(elapsed));
			row.running = row.enabled;
			if (!session_->check_event(index))
				row.state = CountRow::State::NotCounted;
			timing_of(index).add_to(row);
			row.add_number("lost_hits", finished ? std::optional(finished->lost(index))
							     : std::nullopt);
			row.add_number("probe_cost_ns", cost_);
			if (!row.details.empty() && !ends_with(row.details, "\n\n"))
				row.details += "\n";
		}

		const std::vector<Reading> readings = NEE_TRY(counters_.read());
		for (size_t index = 0; index < readings.size(); index++) {
			const Counter &counter = counters_.list()[index];
			add_reading(rows.emplace_back(), counter,
				    readings[index] - previous_[index],
				    bool(session_->check_event(counter.event)));
		}
		previous_ = readings;
		return rows;
	}

	void print(const HitStream *finished)
	{
		const uint64_t now = counters_.elapsed_ns();
		Result<std::vector<CountRow>> rows = take_rows(now, finished);
		if (rows && finished && cost_)
			rows->back().details += format(
				"%s       Each time includes about %s, the cost of one probe hit; more in an enclave.\n",
				ends_with(rows->back().details, "\n\n") ? "" : "\n",
				duration_text(*cost_).c_str());

		output_.print_rows(now, rows);
		if (!output_.status())
			session_->stop();
	}

	void warn_of_losses(const HitStream &stream)
	{
		for (size_t index = counted_.size(); index < options_.events.size(); index++) {
			const char *event = options_.events[index].text.c_str();
			if (const uint64_t lost = stream.lost(index))
				print_warning(format(
					"%s: %" PRIu64
					" hits were lost; their calls, and those in progress then, were not timed",
					event, lost));
			if (const uint64_t undecided = timing_of(index).undecided)
				print_warning(format(
					"%s: %" PRIu64
					" calls were not timed, because the filter needed memory that could not be read",
					event, undecided));
		}
	}

	StatOptions options_;
	StatOutput output_;
	std::vector<EventSpec> counted_;
	std::vector<Timing> timings_;
	std::unique_ptr<Session> session_;
	Counters counters_;
	std::vector<Reading> previous_;
	std::optional<uint64_t> cost_;
	uint64_t printed_at_ = 0;
	DecodedHit decoded_;
};

} // namespace

Result<int> stat_latency(StatOptions options)
{
	return LatencyStat(std::move(options)).run();
}

} // namespace nee
