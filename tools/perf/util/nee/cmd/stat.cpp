// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/stat.hpp"

#include <algorithm>
#include <cmath>

#include "nee/base/text.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/measure/counters.hpp"
#include "nee/probe/enclave_events.hpp"

namespace nee {
namespace {

constexpr const char *DEFAULT_EVENTS =
	"task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
constexpr uint64_t MAX_MAP_ENTRIES = 1 << 22;

Result<StatOptions> parse_stat_options(int argc, const char **argv)
{
	StatOptions options;
	const Usage usage{"perf nee stat [<options>] -- <command>",
			  "perf nee stat [<options>] {-p <pid> | -a} [-- <command>]"};
	std::vector<Option> own = {
		text_option('x', "field-separator", "separator", "print CSV with this separator",
			    options.format.separator),
		flag_option('j', "json", "print one JSON object a line", options.format.json),
		text_option('o', "output", "file", "print to this file, not to standard error",
			    options.output),
		flag_option(0, "append", "add to the output file", options.append),
		number_option('I', "interval-print", "ms", "print the counts of each interval",
			      options.interval_ms, 1, UINT32_MAX),
		number_option('r', "repeat", "n",
			      "run the command n times and print the mean (0: for ever)",
			      options.repeat, 0, UINT32_MAX),
		flag_option(0, "latency", "time each call or system call", options.latency),
		text_option(0, "by", "key", "count by comm, pid, tid, cpu or an argument",
			    options.by),
		number_option('M', "map-nr-entries", "n", "room in the kernel for the keys of --by",
			      options.map_entries, 1, MAX_MAP_ENTRIES),
		text_option(0, "bpf-prog", "id|name|all",
			    "time BPF programs that are loaded already", options.bpf_programs),
		flag_option(0, "no-percentiles", "with --bpf-prog, attach nothing to the programs",
			    options.no_percentiles),
	};
	static_cast<RunOptions &>(options) =
		NEE_TRY(parse_run_options(argc, argv, usage, std::move(own)));

	if (options.format.json && !options.format.separator.empty())
		return fail("-x and --json cannot be used together");
	if (options.repeat != 1 && options.target.command.empty())
		return fail("-r needs a command to repeat");
	if (options.no_percentiles && options.bpf_programs.empty())
		return fail("--no-percentiles is for --bpf-prog");
	if (options.format.separator == "\\t")
		options.format.separator = "\t";
	if (options.events.empty() && options.is_plain()) {
		options.events = NEE_TRY(parse_event_list(DEFAULT_EVENTS));
		add_default_enclave_events(options.target, options.events);
	}
	return options;
}

class Stat {
public:
	explicit Stat(StatOptions options) : options_(std::move(options)), output_(options_) {}

	Result<int> run()
	{
		for (uint64_t run = 1;; run++) {
			const auto session =
				NEE_TRY(Session::open(options_.target, options_.events, false));
			NEE_CHECK(measure(*session));
			if (!session->launch_status())
				return report_outcome(*session);

			const bool last = run == options_.repeat || session->interrupted() ||
					  !session->errors().empty();
			if ((last || !options_.repeat) && !options_.interval_ms)
				print_totals(options_.repeat ? run : 1);
			if (last)
				output_.print_maps();
			if (doubt_)
				print_warning(*doubt_);
			const int status = report_outcome(*session);
			NEE_CHECK(output_.status());
			if (last)
				return status;
		}
	}

private:
	Status measure(Session &session)
	{
		const auto counters =
			NEE_TRY(Counters::open(session, options_.target, options_.events));
		NEE_CHECK(output_.open());
		previous_.assign(counters.list().size(), {});
		if (options_.interval_ms) {
			output_.print(options_.format.interval_heading());
			session.every(options_.interval_ms, [&] {
				print_interval(session, counters);
				if (!output_.status())
					session.stop();
			});
		}
		NEE_CHECK(session.run());

		if (const EnclaveEvents *enclave = session.enclave_events())
			doubt_ = enclave->doubt(total_of(EnclaveCount::Ecalls, counters),
						total_of(EnclaveCount::Exits, counters));
		seconds_.add(double(counters.elapsed_ns()) / NS_PER_SECOND);
		if (!options_.interval_ms)
			return add_counts(totals_, session, counters);
		if (session.launch_status())
			print_interval(session, counters);
		return {};
	}

	std::optional<uint64_t> total_of(EnclaveCount count, const Counters &counters) const
	{
		const Result<std::vector<Reading>> readings = counters.read();

		for (size_t index = 0; readings && index < readings->size(); index++) {
			if (options_.events[counters.list()[index].event].enclave == count)
				return (*readings)[index].value;
		}
		return std::nullopt;
	}

	// What has been counted since the last call.
	Status add_counts(std::vector<CountRow> &rows, const Session &session,
			  const Counters &counters)
	{
		const std::vector<Reading> readings = NEE_TRY(counters.read());
		rows.resize(readings.size());
		for (size_t index = 0; index < rows.size(); index++) {
			const Counter &counter = counters.list()[index];
			add_reading(rows[index], counter, readings[index] - previous_[index],
				    bool(session.check_event(counter.event)));
		}
		// They come last.
		while (!rows.empty() &&
		       options_.events[counters.list()[rows.size() - 1].event].by_default &&
		       !session.enclave_events()->enclave_seen())
			rows.pop_back();
		previous_ = readings;
		return {};
	}

	void print_interval(const Session &session, const Counters &counters)
	{
		std::vector<CountRow> rows;
		if (const Status read = add_counts(rows, session, counters); !read)
			return output_.give_up(read.error());
		output_.print(options_.format.interval(counters.elapsed_ns(), rows));
	}

	void print_totals(uint64_t runs)
	{
		output_.print(options_.format.totals(subject_of(options_.target),
						     std::exchange(totals_, {}),
						     std::exchange(seconds_, {}), runs));
	}

	StatOptions options_;
	StatOutput output_;
	std::vector<Reading> previous_;
	std::vector<CountRow> totals_;
	Average seconds_;
	std::optional<std::string> doubt_;
};

} // namespace

void add_reading(CountRow &row, const Counter &counter, const Reading &reading, bool armed)
{
	row.event = counter.name;
	row.unit = counter.unit;
	row.fractional = std::floor(counter.scale) != counter.scale;
	// A probe in a process that never ran has seen no calls, which is a count.
	if (!counter.supported)
		row.state = CountRow::State::NotSupported;
	else if (counter.is_probe ? !armed : !reading.running)
		row.state = CountRow::State::NotCounted;

	const bool multiplexed =
		!counter.is_probe && reading.running && reading.running < reading.enabled;
	const double share = multiplexed ? double(reading.running) / double(reading.enabled) : 1;
	row.value.add(double(reading.value) * counter.scale / share);
	row.enabled.add(double(reading.enabled));
	row.running.add(double(reading.running));
}

Result<int> cmd_stat(int argc, const char **argv)
{
	StatOptions options = NEE_TRY(parse_stat_options(argc, argv));
	const bool probes = std::any_of(options.events.begin(), options.events.end(),
					[](const EventSpec &event) { return event.probe; });

	if (options.is_plain())
		return Stat(std::move(options)).run();
	if (!options.bpf_programs.empty())
		return stat_bpf_programs(std::move(options));
	if (options.by.empty() && probes)
		return stat_latency(std::move(options));
	return stat_aggregated(std::move(options));
}

} // namespace nee
