// SPDX-License-Identifier: GPL-2.0
/*
 * perf nee stat. Each run plans its measurements, opens a session for them, and takes their rows
 * at each interval of -I, or else once at the end. With -r, the runs' rows are combined first.
 */
#include <cerrno>
#include <ctime>
#include <map>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/object_maps.hpp"
#include "nee/cmd/options.hpp"
#include "nee/hookcost/program_runs.hpp"
#include "nee/measure/group_key.hpp"
#include "nee/measure/probe_tolls.hpp"
#include "nee/measure/repeated_runs.hpp"
#include "nee/output/columns.hpp"
#include "nee/output/output_file.hpp"
#include "nee/probe/enclave_events.hpp"

namespace nee {
namespace {

constexpr const char *DEFAULT_EVENTS =
	"task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
constexpr uint64_t MAX_MAP_ENTRIES = 1 << 22;

struct StatOptions : RunOptions {
	std::string separator; // CSV, unless it is empty
	bool json = false;
	std::string output;
	bool append = false;
	uint64_t interval_ms = 0;
	uint64_t repeat = 1; // zero for ever
	Breakdown breakdown{};
	std::string bpf_programs;
	bool no_percentiles = false;
};

Result<StatOptions> parse_stat_options(int argc, const char **argv)
{
	StatOptions options;
	std::string by;
	uint64_t map_entries = 16384;
	const Usage usage{"perf nee stat [<options>] -- <command>",
			  "perf nee stat [<options>] {-p <pid> | -a} [-- <command>]"};
	std::vector<Option> own = {
		text_option('x', "field-separator", "separator", "print CSV with this separator",
			    options.separator),
		flag_option('j', "json", "print one JSON object a line", options.json),
		text_option('o', "output", "file", "print to this file, not to standard error",
			    options.output),
		flag_option(0, "append", "add to the output file", options.append),
		number_option('I', "interval-print", "ms", "print the counts of each interval",
			      options.interval_ms, 1, UINT32_MAX),
		number_option('r', "repeat", "n",
			      "run the command n times and print the mean (0: for ever)",
			      options.repeat, 0, UINT32_MAX),
		flag_option(0, "latency", "time each call or system call",
			    options.breakdown.latency),
		text_option(0, "by", "key", "count by symbol, comm, pid, tid, cpu or an argument",
			    by),
		number_option('M', "map-nr-entries", "n", "room for the keys of --by", map_entries,
			      1, MAX_MAP_ENTRIES),
		text_option(0, "bpf-prog", "id|name|all",
			    "time BPF programs that are loaded already", options.bpf_programs),
		flag_option(0, "no-percentiles", "with --bpf-prog, attach nothing to the programs",
			    options.no_percentiles),
	};
	static_cast<RunOptions &>(options) =
		NEE_TRY(parse_run_options(argc, argv, usage, std::move(own)));

	if (options.json && !options.separator.empty())
		return fail("-x and --json cannot be used together");
	if (options.repeat != 1 && options.target.command.empty())
		return fail("-r needs a command to repeat");
	if (options.no_percentiles && options.bpf_programs.empty())
		return fail("--no-percentiles is for --bpf-prog");
	if (options.separator == "\\t")
		options.separator = "\t";
	options.breakdown.key = NEE_TRY(split_key(by));
	options.breakdown.capacity = map_entries;

	const bool only_counts = !options.breakdown.latency && by.empty();
	if (!options.bpf_programs.empty()) {
		if (!options.events.empty() || !only_counts || options.repeat != 1)
			return fail("--bpf-prog cannot be used with -e, -r, --by or --latency");
	} else if (options.events.empty() && only_counts) {
		options.events = NEE_TRY(parse_event_list(DEFAULT_EVENTS));
		add_default_enclave_events(options.target, options.events);
	}
	return options;
}

// What a heading calls the target.
std::string subject_of(const Target &target)
{
	if (target.pid)
		return format("process id '%d'", target.pid);
	if (target.system_wide)
		return "'system wide'";
	std::string words;
	for (const std::string &word : target.command)
		words += (words.empty() ? "" : " ") + word;
	return "'" + words + "'";
}

Result<StatPlan> plan_run(const StatOptions &options)
{
	if (options.bpf_programs.empty())
		return StatPlan::make(options.target, options.events, options.breakdown);
	StatPlan plan;
	plan.measurements.push_back(measure_program_runs(
		NEE_TRY(ProgramChoice::parse(options.bpf_programs)), !options.no_percentiles));
	return plan;
}

// One session and its measurements.
struct Run {
	Status start(const StatOptions &options)
	{
		plan = NEE_TRY(plan_run(options));
		session = NEE_TRY(Session::open(options.target, plan.events, false));
		for (const auto &measurement : plan.measurements)
			NEE_CHECK(measurement->start(*session, options.target));
		watch_probe_tolls(*session, options.target, print_warning);
		start_ns = monotonic_ns();
		return {};
	}

	// The rows since the last call.
	Result<Report> take_report(bool is_interval)
	{
		Report report{};
		report.is_interval = is_interval;
		report.is_first = !reported_ns;
		report.end_ns = monotonic_ns() - start_ns;
		report.span_ns = report.end_ns - std::exchange(reported_ns, report.end_ns);
		report.seconds.add(double(report.end_ns) / NS_PER_SECOND);
		for (const auto &measurement : plan.measurements)
			NEE_CHECK(measurement->take_rows(report));
		return report;
	}

	// Prints the warnings and errors, and returns the exit status.
	Result<int> outcome() const
	{
		for (const auto &measurement : plan.measurements)
			NEE_CHECK(measurement->check());
		return report_outcome(*session);
	}

	std::unique_ptr<Session> session; // before the plan, which is destroyed first
	StatPlan plan;
	uint64_t start_ns = 0;
	uint64_t reported_ns = 0;
};

class Stat {
public:
	explicit Stat(StatOptions options)
		: options_(std::move(options)),
		  csv_(options_.separator.empty() ? nullptr : csv_writer(options_.separator))
	{
	}

	Result<int> run()
	{
		survive_failed_writes();
		for (uint64_t number = 1;; number++) {
			Run run{};
			NEE_CHECK(run.start(options_));
			if (number == 1)
				NEE_CHECK(open_output());
			NEE_CHECK(measure(run));
			const Session &session = *run.session;
			if (!session.launch_status())
				return report_outcome(session);

			const bool last = number == options_.repeat || session.interrupted() ||
					  !session.errors().empty();
			if ((last || !options_.repeat) && !options_.interval_ms)
				print_report(runs_.take());
			if (last)
				print(object_map_lines(options_.target, writer()));
			// A reader such as head has had all that it wanted.
			if (!printed_)
				return printed_.error().code == EPIPE
					       ? Result<int>(session.exit_status())
					       : printed_.error();
			print_causes();
			const int status = NEE_TRY(run.outcome());
			if (last)
				return status;
		}
	}

private:
	const StatWriter &writer() const
	{
		if (csv_)
			return *csv_;
		return options_.json ? json_writer() : text_writer();
	}

	// Not before the events have opened, so that bad input leaves an earlier file alone.
	Status open_output()
	{
		NEE_CHECK(output_.redirect(options_.output, options_.append));
		const time_t now = time(nullptr);
		if (output_.is_file() && !options_.json)
			print(format("# started on %s\n", ctime(&now)));
		return {};
	}

	Status measure(Run &run)
	{
		if (options_.interval_ms)
			run.session->every(options_.interval_ms, [&] {
				take_rows(run);
				if (!printed_)
					run.session->stop();
			});
		NEE_CHECK(run.session->run());
		if (!run.session->launch_status())
			return {};
		for (const auto &measurement : run.plan.measurements)
			NEE_CHECK(measurement->stop());
		take_rows(run);
		return {};
	}

	// Prints them as an interval, or keeps them for the totals.
	void take_rows(Run &run)
	{
		Result<Report> report = run.take_report(options_.interval_ms);
		if (!report)
			return print(report.error());
		report->subject = subject_of(options_.target);
		if (report->is_interval)
			print_report(*report);
		else
			runs_.add(std::move(*report));
	}

	void print_report(const Report &report)
	{
		std::string lines;
		writer().write(lines, report);
		print(lines);
		for (size_t index = 0; csv_ && index < report.events.size(); index++) {
			for (const CountRow &row : report.events[index]) {
				if (!row.is_inexact())
					continue;
				const std::string label =
					row.is_by_function() ? key_label(row) : "";
				causes_[{index, label}] = {row.event + label, *row.inexact};
			}
		}
	}

	// After the first failure, nothing more is printed.
	void print(const Result<std::string> &lines)
	{
		if (printed_)
			printed_ = lines ? output_.write(*lines) : lines.error();
	}

	// CSV has the mark and no column for its cause, so that goes to standard error.
	void print_causes()
	{
		for (const auto &[index, mark] : std::exchange(causes_, {}))
			print_inexact(mark, text_writer());
	}

	StatOptions options_;
	std::unique_ptr<StatWriter> csv_;
	OutputFile output_{STDERR_FILENO, "the counts"};
	Status printed_;
	RepeatedRuns runs_;
	// By the event's place in a report, and then by function.
	std::map<std::pair<size_t, std::string>, InexactEvent> causes_;
};

} // namespace

Result<int> cmd_stat(int argc, const char **argv)
{
	return Stat(NEE_TRY(parse_stat_options(argc, argv))).run();
}

} // namespace nee
