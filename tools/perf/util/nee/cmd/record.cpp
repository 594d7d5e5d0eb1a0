// SPDX-License-Identifier: GPL-2.0
// perf nee record, in three steps: sample into a raw file (record/sampler), rewrite that into
// the recording (record/perf_data), and export that. Each file replaces its
// destination only once it is whole. With --switch-output, the last two steps also run for each
// earlier file while the sampling goes on.
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <linux/perf_event.h>
#include <optional>
#include <unistd.h>

#include "nee/base/pending_file.hpp"
#include "nee/base/text.hpp"
#include "nee/cmd/bpf_options.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/object_maps.hpp"
#include "nee/cmd/options.hpp"
#include "nee/cmd/record_bpf.hpp"
#include "nee/cmd/record_exports.hpp"
#include "nee/cmd/record_series.hpp"
#include "nee/measure/late_hits.hpp"
#include "nee/measure/probe_tolls.hpp"
#include "nee/measure/report.hpp"
#include "nee/record/enclave/enclave_recording.hpp"
#include "nee/record/perf_data.hpp"
#include "nee/record/sampler.hpp"
#include "nee/record/signals.hpp"

namespace nee {
namespace {

// Nearly every run has a few, such as those in the dynamic linker.
constexpr uint64_t TRUNCATED_PERCENT_TO_ADVISE = 5;

struct RecordOptions {
	RunOptions run;
	SamplingOptions sampling;
	RecordExports exports;
	std::string bpf_programs;
	uint64_t most_files = 0;
	bool no_cache = false;
};

// All that is needed of a session once it has run.
struct Outcome {
	Sampled samples;
	CodeLog log;
	int status = 0;
	bool started = false;
	bool complete = false; // every probe was armed and every image found
	std::vector<InexactEvent> inexact;
};

// As for perf record, --switch-output with no value means "signal".
void default_switch_value(int argc, const char **argv)
{
	for (int i = 1; i + 1 < argc && std::string_view(argv[i]) != "--"; i++) {
		if (std::string_view(argv[i]) == "--switch-output" && *argv[i + 1] == '-')
			argv[i] = "--switch-output=signal";
	}
}

Result<RecordOptions> parse(int argc, const char **argv)
{
	RecordOptions options;
	SamplingOptions &sampling = options.sampling;
	bool frame_pointers = false, no_arguments = false;
	const auto set_switch = [&sampling](const char *text) -> Status {
		sampling.switching = NEE_TRY(SwitchRule::parse(text));
		return {};
	};
	std::vector<Option> own = {
		flag_option('g', nullptr, "record call graphs from frame pointers", frame_pointers),
		text_option(0, "call-graph", "fp|dwarf[,size]", "record call graphs",
			    sampling.call_graph),
		text_option('F', "freq", "hz", "sample perf's own events at this frequency",
			    sampling.frequency),
		number_option('c', "count", "n", "sample one event in n", sampling.period, 1,
			      INT64_MAX),
		text_option('m', "mmap-pages", "pages", "size of each CPU's ring", sampling.ring),
		text_option('o', "output", "file", "write to this file, not perf.data",
			    sampling.output),
		{0, "switch-output", "signal|time|size",
		 "start another recording on SIGUSR2, and after so long or so much", set_switch},
		number_option(0, "switch-max-files", "n", "keep only the last n of those",
			      options.most_files, 1, INT32_MAX),
		flag_option('N', "no-buildid-cache", "do not update the build-id cache",
			    options.no_cache),
		flag_option(0, "no-args", "do not keep the arguments of probes", no_arguments),
		text_option(0, "bpf-prog", "id|name|all",
			    "profile BPF programs that are loaded already", options.bpf_programs)};

	for (Option &option : options.exports.options())
		own.push_back(std::move(option));
	sampling.output = "perf.data";
	default_switch_value(argc, argv);
	options.run = NEE_TRY(parse_run_options(
		argc, argv,
		{"perf nee record [<options>] [-e <event>]... -- <command>",
		 "perf nee record [<options>] [-e <event>]... {-p <pid> | -a} [-- <command>]"},
		own));

	NEE_CHECK(default_to_program_probes(options.run));
	for (EventSpec &event : options.run.events) {
		event.yield = Yield::Recording;
		if (!no_arguments)
			event.detail = Detail::Values;
		if (event.enclave)
			return fail("%s can be counted with perf nee stat, but not sampled",
				    event.text.c_str());
	}
	if (sampling.period && !sampling.frequency.empty())
		return fail("-F and -c cannot be used together");
	if (options.most_files && !sampling.switching)
		return fail("--switch-max-files needs --switch-output");
	// Nothing would bound what a series put in the cache.
	options.no_cache |= sampling.switching.has_value();
	NEE_CHECK(options.exports.check(sampling.output));
	if (sampling.call_graph.empty() && (frame_pointers || !options.exports.empty()))
		sampling.call_graph = frame_pointers ? "fp" : "dwarf";
	options.run.target.stacks = !sampling.call_graph.empty();
	// Sites are armed before it is known what the target has loaded.
	sampling.call_graph = call_graph_for(sampling.call_graph, options.run.target, {});
	for (EventSpec &event : options.run.events)
		event.sample = NEE_TRY(sample_shape(sampling));
	return options;
}

// perf does not report every failure to write. So append a page to `output`, which is of no
// use afterwards, and prefer the error that this gives.
Error blame_disk_or(const Error &error, PendingFile &output)
{
	lseek(output.fd(), 0, SEEK_END);
	const Status room = output.write(std::string(PAGE_BYTES, '\0'));

	return room ? error : room.error();
}

std::vector<InexactEvent> inexact_events(const Session &session, LateHits &late)
{
	std::vector<InexactEvent> marks;

	for (const Event &event : session.events()) {
		if (const std::string cause = event.inexact(); !cause.empty())
			marks.push_back({event.spec().text, cause});
	}
	for (const LateHits::Tally &tally : late.tallies()) {
		CountRow row{};

		row.mark_inexact(tally.passed, "hit",
				 "missed, as the filter needed a string that was not resident");
		row.mark_inexact(tally.undecided, "hit",
				 "left out, as the filter needed memory that could not be read");
		if (row.is_inexact())
			marks.push_back({tally.name, *row.inexact});
	}
	return marks;
}

// The session ends here, so that a live target is free of probes while the file is finished.
Result<Outcome> measure(std::unique_ptr<Session> session, const RecordOptions &options,
			LateHits &late, const FinishPlan &plan_finish)
{
	watch_probe_tolls(*session, options.run.target, print_warning);
	auto sampled = NEE_TRY(sample_session(*session, {options.run.target, options.run.events},
					      options.sampling, plan_finish));

	if (const Status finished = late.finish(); !finished)
		print_warning(finished.error().message);
	for (const std::string &note : sampled.notes)
		print_error({note});
	for (const std::string &warning : sampled.warnings)
		print_warning(warning);
	// A failure to print the maps must not cost the recording.
	if (const Status printed = print_object_maps(options.run.target); !printed)
		print_warning(printed.error().message);
	return Outcome{std::move(sampled),	  session->log(),
		       report_outcome(*session),  bool(session->launch_status()),
		       session->errors().empty(), inexact_events(*session, late)};
}

Result<FinishedRecording> rewrite(const RecordOptions &options, Sampled &sampled,
				  const CodeLog &log, const PendingFile &output)
{
	Progress progress("perf nee record: finishing the file");

	return finish_recording({sampled.raw.path(), output.path(), output.destination() + ".code",
				 sampled.probes, sampled.hits, *sampled.readers, sampled.started,
				 !options.no_cache, sampled.enclave_states,
				 sampled.enclave_stops.get(),
				 enclave_stack_bytes(options.sampling.call_graph),
				 sampled.first_stop, sampled.tasks ? &*sampled.tasks : nullptr},
				log, progress);
}

// The samples of jumps are not in perf record's file, so keeping that would not save them.
// Returns the recording's path.
Result<std::string> finish_elsewhere(const RecordOptions &options, Sampled &sampled,
				     const CodeLog &log)
{
	std::error_code error;
	std::string folder = std::filesystem::temp_directory_path(error) / "perf-nee-XXXXXX";

	if (error || !mkdtemp(folder.data()))
		return fail_errno("cannot make a temporary folder");
	const std::string path = folder + "/perf.data";
	Result<PendingFile> output = PendingFile::create(path);

	if (output && rewrite(options, sampled, log, *output) && output->commit())
		return path;
	std::filesystem::remove_all(folder, error);
	return fail("cannot write %s", path.c_str());
}

Result<FinishedRecording> finish(const RecordOptions &options, Sampled &sampled, const CodeLog &log,
				 PendingFile &output)
{
	Result<FinishedRecording> finished = rewrite(options, sampled, log, output);

	if (finished)
		return finished;
	const Error cause = blame_disk_or(finished.error(), output);
	const std::string kept = output.destination() + ".raw";
	const bool has_hits = sampled.hits.bytes();

	if (const auto path = has_hits ? finish_elsewhere(options, sampled, log) : cause)
		return fail("%s; the recording is kept as %s", cause.message.c_str(),
			    path->c_str());
	if (sampled.raw.commit_as(kept) && make_readable(kept, sampled.probes))
		return fail("%s; perf record's own file is kept as %s%s", cause.message.c_str(),
			    kept.c_str(), has_hits ? ", and lacks the samples of jump probes" : "");
	return finished;
}

void print_summary_line(const std::string &text)
{
	fprintf(stderr, "[ perf nee record: %s ]\n", printable(text).c_str());
}

void summarize_stacks(const StackTotals &totals, const SamplingOptions &sampling)
{
	const auto share = [&](uint64_t stacks) {
		return format("%" PRIu64 " of %" PRIu64 " stacks (%.1f%%)", stacks, totals.stacks,
			      100.0 * stacks / totals.stacks);
	};
	const bool dwarf = starts_with(sampling.call_graph, "dwarf");

	if (totals.joined)
		print_summary_line(share(totals.joined) + " were completed from earlier samples");
	if (totals.truncated)
		print_summary_line(share(totals.truncated) + " end in [truncated]");
	if (totals.truncated * 100 > totals.stacks * TRUNCATED_PERCENT_TO_ADVISE)
		print_summary_line(
			format("--call-graph %s reaches further",
			       dwarf ? "dwarf,SIZE with a larger size, up to 65528," : "dwarf"));
	// perf reads only so many frames by default. The figure leaves room for the kernel's.
	if (dwarf && totals.deepest > PERF_MAX_STACK_DEPTH)
		print_summary_line(format("to see whole stacks, give perf report --max-stack %zu",
					  totals.deepest + PERF_MAX_STACK_DEPTH));
}

void summarize(const RecordOptions &options, const std::vector<InexactEvent> &inexact,
	       const FinishedRecording &finished, const std::string &path)
{
	for (const std::string &warning : finished.warnings)
		print_warning(warning);
	if (finished.lost)
		print_warning(format("lost %" PRIu64 " samples; try a larger ring (-m), fewer "
				     "samples (-c, -F, --filter) or smaller dumps (dwarf,SIZE)",
				     finished.lost));
	print_summary_line(
		format("wrote %s (%" PRIu64 " samples)", path.c_str(), finished.samples));
	for (const InexactEvent &probe : inexact)
		print_inexact(probe, text_writer());
	summarize_stacks(finished.stacks, options.sampling);
}

Status write_exports(const RecordOptions &options, const std::string &stamp)
{
	if (options.exports.empty())
		return {};
	NEE_CHECK(options.exports.write(options.sampling.output + stamp, stamp));
	for (const std::string &path : options.exports.paths(stamp))
		print_summary_line("wrote " + path);
	return {};
}

FinishPlan plan_series(const RecordOptions &options, const Session &session, LateHits &late,
		       RecordingSeries &series, BpfRecording &bpf)
{
	return [&] {
		return [&, stamps = series.next(),
			inexact = inexact_events(session, late)](Sampled &sampled) -> Status {
			PendingFile output = NEE_TRY(
				PendingFile::create(options.sampling.output + stamps.added));
			const FinishedRecording finished =
				NEE_TRY(finish(options, sampled, session.log(), output));

			NEE_CHECK(output.commit());
			series.remove_expired(stamps);
			for (const std::string &warning : sampled.warnings)
				print_warning(warning);
			summarize(options, inexact, finished, output.destination());
			// A program that was named may yet be loaded.
			static_cast<void>(bpf.summarize(finished.bpf));
			return write_exports(options, stamps.added);
		};
	};
}

// For a run that has failed. The earlier recording stays where it is.
Result<int> keep_partial(const RecordOptions &options, const Outcome &outcome,
			 const Result<FinishedRecording> &finished, PendingFile &output)
{
	const std::string partial = output.destination() + ".partial";
	const Status &recorded = outcome.samples.recorded;

	if (!finished)
		return recorded ? finished.error()
				: Error{recorded.error().message + "; " + finished.error().message};
	const bool kept = finished->samples && output.commit_as(partial);

	if (kept)
		summarize(options, outcome.inexact, *finished, partial);
	if (!recorded)
		return Error{recorded.error().message +
			     (kept ? "; the samples until then are kept as " + partial : "")};
	return outcome.status;
}

} // namespace

Result<int> cmd_record(int argc, const char **argv)
{
	RecordOptions options = NEE_TRY(parse(argc, argv));
	BpfRecording bpf =
		NEE_TRY(BpfRecording::prepare(options.bpf_programs, options.run, options.sampling));

	if (options.sampling.switching)
		accept_switch_signal();
	auto session = NEE_TRY(Session::open(options.run.target, options.run.events, true));
	const auto late = NEE_TRY(LateHits::open(*session, options.run.target));

	options.sampling.call_graph =
		call_graph_for(options.sampling.call_graph, options.run.target, session->log());
	// Until here Ctrl-C ends the tool at once, so there must be no file to remove.
	outlast_signals();
	RecordingSeries series(options.sampling.output, options.exports, options.most_files);
	PendingFile output = NEE_TRY(PendingFile::create(options.sampling.output));
	const FinishPlan plan_finish = plan_series(options, *session, *late, series, bpf);
	Result<Outcome> measured = measure(std::move(session), options, *late, plan_finish);

	if (!measured)
		return blame_disk_or(measured.error(), output);
	Outcome &outcome = *measured;

	if (!outcome.started)
		return outcome.status;
	announce_finishing();
	const auto stamps = options.sampling.switching ? series.next() : RecordingSeries::Stamps();

	output.extend_destination(stamps.added);
	if (!outcome.samples.series)
		print_error(outcome.samples.series.error());
	const auto finished = finish(options, outcome.samples, outcome.log, output);

	if (!finished || !outcome.complete || !outcome.samples.recorded)
		return keep_partial(options, outcome, finished, output);
	NEE_CHECK(output.commit_with_backup());
	series.remove_expired(stamps);
	summarize(options, outcome.inexact, *finished, output.destination());
	if (!options.exports.empty())
		yield_to_signals();
	NEE_CHECK(write_exports(options, stamps.added));
	NEE_CHECK(bpf.summarize(finished->bpf));
	return outcome.samples.series ? outcome.status : EXIT_TOOL_FAILED;
}

} // namespace nee
