// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/stat.hpp"

#include <algorithm>
#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/measure/aggregation.hpp"
#include "nee/measure/counters.hpp"
#include "nee/output/latency.hpp"
#include "nee/output/values.hpp"

namespace nee {
namespace {

using Key = std::vector<KeyPart>;
using Buckets = std::map<size_t, Tally>;

// The hits of one key in one run or interval.
struct Group {
	const Key *key = nullptr; // null if there was no hit, or no room
	Tally tally{};
	Histogram durations{0};
};

// The longest call of an interval is not kept, so that of its highest bucket stands in.
Group group_since(const Key &key, const Buckets &now, Buckets before)
{
	Group group{&key};
	for (const auto &[bucket, tally] : now) {
		const uint64_t count = tally.count - before[bucket].count;
		if (!count)
			continue;
		group.durations.add_bucket(bucket + 1, count,
					   tally.total_ns - before[bucket].total_ns, tally.max_ns);
		group.tally = {group.tally.count + count,
			       group.tally.total_ns + tally.total_ns - before[bucket].total_ns,
			       tally.max_ns};
	}
	return group;
}

// The greatest first.
std::vector<Group> groups_since(const Aggregate &now, const Aggregate &before)
{
	std::vector<Group> groups;
	for (const auto &[key, buckets] : now.tallies) {
		const auto earlier = before.tallies.find(key);
		auto group =
			group_since(key, buckets,
				    earlier == before.tallies.end() ? Buckets() : earlier->second);
		if (group.tally.count)
			groups.push_back(std::move(group));
	}
	std::stable_sort(groups.begin(), groups.end(), [](const Group &left, const Group &right) {
		return left.tally.count > right.tally.count;
	});
	return groups;
}

class AggregatedStat {
public:
	explicit AggregatedStat(StatOptions options)
		: options_(std::move(options)), output_(options_)
	{
	}

	Result<int> run()
	{
		if (options_.repeat != 1)
			return fail("-r cannot be used with --by or --latency");
		const Target &target = options_.target;
		names_ = NEE_TRY(split_key(options_.by));
		aggregation_ = NEE_TRY(Aggregation::plan(options_.events, names_, options_.latency,
							 options_.map_entries));
		session_ = NEE_TRY(Session::open(target, aggregation_.session_events(), false));
		NEE_CHECK(aggregation_.attach(target, session_->pid()));
		counters_ = NEE_TRY(Counters::open(*session_, target, aggregation_.others()));
		readings_.resize(counters_.list().size());
		aggregates_.resize(aggregation_.events().size());

		NEE_CHECK(output_.open());
		if (options_.interval_ms) {
			output_.print(options_.format.interval_heading());
			session_->every(options_.interval_ms, [&] { print(); });
		}
		NEE_CHECK(session_->run());
		if (!session_->launch_status())
			return report_outcome(*session_);

		print();
		output_.print_maps();
		warn_of_losses();
		const int status = report_outcome(*session_);
		NEE_CHECK(output_.status());
		return status;
	}

private:
	CountRow row_of(const AggregatedEvent &event, const Group &group, bool without_room,
			uint64_t elapsed) const
	{
		CountRow row;
		row.value.add(double(group.tally.count));
		row.enabled.add(double(elapsed));
		row.running = row.enabled;
		if (!event.entry && !session_->check_event(event.probe))
			row.state = CountRow::State::NotCounted;

		const auto key = group.key ? *group.key : Key(names_.size());
		std::string label = without_room ? "  (no room in the map)" : "";
		for (size_t index = 0; index < names_.size(); index++) {
			const auto [field, value] = event.key.decode(index, key[index]);
			const bool is_text = field.type.kind == ValueType::Kind::String;
			const std::string text = value_text(field, value);
			row.extras.push_back({names_[index], value_json(field, value),
					      !value.known ? ""
					      : is_text	   ? inert_text(value.bytes)
							   : text});
			if (group.key)
				label += "  " + names_[index] + "=" + text;
		}
		row.extras.push_back({"map_full", without_room ? "true" : "false",
				      without_room ? "map_full" : ""});
		if (event.exit)
			add_latency(row, Latency::of(group.durations));
		const bool text = !options_.format.json && options_.format.separator.empty();
		row.event = event.name + (text ? label : "");
		return row;
	}

	// What has happened since the last call.
	Result<std::vector<CountRow>> take_rows(uint64_t elapsed)
	{
		std::vector<CountRow> rows;
		std::vector<Aggregate> now = NEE_TRY(aggregation_.read());
		for (size_t index = 0; index < now.size(); index++) {
			const AggregatedEvent &event = aggregation_.events()[index];
			const std::vector<Group> groups =
				groups_since(now[index], aggregates_[index]);
			const uint64_t rest =
				now[index].without_room - aggregates_[index].without_room;
			for (const Group &group : groups)
				rows.push_back(row_of(event, group, false, elapsed));
			if (rest || groups.empty())
				rows.push_back(row_of(event, {nullptr, {rest}}, rest, elapsed));
		}
		aggregates_ = std::move(now);

		const std::vector<Reading> readings = NEE_TRY(counters_.read());
		for (size_t index = 0; index < readings.size(); index++) {
			const Counter &counter = counters_.list()[index];
			add_reading(rows.emplace_back(), counter,
				    readings[index] - readings_[index],
				    bool(session_->check_event(counter.event)));
		}
		readings_ = readings;
		return rows;
	}

	void print()
	{
		const uint64_t now = counters_.elapsed_ns();
		output_.print_rows(now, take_rows(now - std::exchange(printed_at_, now)));
		if (!output_.status())
			session_->stop();
	}

	void warn_of_losses() const
	{
		for (size_t index = 0; index < aggregates_.size(); index++) {
			const AggregatedEvent &event = aggregation_.events()[index];
			const auto warn = [&](uint64_t count, const char *what) {
				if (count)
					print_warning(format("%s: %" PRIu64 " %s",
							     event.name.c_str(), count, what));
			};
			uint64_t missed = 0;
			for (const Fd &program : event.programs)
				missed += missed_hits(program);
			warn(aggregates_[index].without_room,
			     "hits have no row of their own, because the map was full; raise --map-nr-entries");
			warn(aggregates_[index].untimed,
			     "calls were not timed, because the map of calls in progress was full; raise --map-nr-entries");
			warn(missed, "hits were missed, because their CPU was already in BPF code");
		}
	}

	StatOptions options_;
	StatOutput output_;
	std::vector<std::string> names_;
	Aggregation aggregation_;
	std::unique_ptr<Session> session_;
	Counters counters_;
	std::vector<Reading> readings_;
	std::vector<Aggregate> aggregates_;
	uint64_t printed_at_ = 0;
};

} // namespace

Result<int> stat_aggregated(StatOptions options)
{
	return AggregatedStat(std::move(options)).run();
}

} // namespace nee
