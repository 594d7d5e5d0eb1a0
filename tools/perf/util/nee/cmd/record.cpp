// SPDX-License-Identifier: GPL-2.0
// perf nee record, in three steps: sample into a raw file (record/sampler), rewrite that into
// the recording (record/perf_data), and export that. Each file replaces its
// destination only once it is whole.
#include <cinttypes>
#include <cstdio>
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
#include "nee/record/enclave_recording.hpp"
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
	bool no_cache = false;
};

// What a run writes. A file that is not committed leaves no trace.
struct Files {
	PendingFile output;
	PendingFile raw;
};

// All that is needed of a session once it has run.
struct Outcome {
	Sampled sampled{};
	CodeLog log;
	int status;
	bool started;
	bool complete; // every probe was armed and every image found
	std::vector<InexactEvent> inexact;
};

Result<RecordOptions> parse(int argc, const char **argv)
{
	RecordOptions options;
	SamplingOptions &sampling = options.sampling;
	bool frame_pointers = false, no_arguments = false;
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
		flag_option('N', "no-buildid-cache", "do not update the build-id cache",
			    options.no_cache),
		flag_option(0, "no-args", "do not keep the arguments of probes", no_arguments),
		text_option(0, "bpf-prog", "id|name|all",
			    "profile BPF programs that are loaded already", options.bpf_programs)};

	for (Option &option : options.exports.options())
		own.push_back(std::move(option));
	sampling.output = "perf.data";
	options.run = NEE_TRY(parse_run_options(
		argc, argv,
		{"perf nee record [<options>] [-e <event>]... -- <command>",
		 "perf nee record [<options>] [-e <event>]... {-p <pid> | -a} [-- <command>]"},
		own));

	NEE_CHECK(default_to_program_probes(options.run));
	for (EventSpec &event : options.run.events) {
		event.yield = Yield::Recording;
		event.sample.period = 0;
		if (!no_arguments)
			event.detail = Detail::Values;
		if (event.enclave)
			return fail("%s can be counted with perf nee stat, but not sampled",
				    event.text.c_str());
	}
	if (sampling.period && !sampling.frequency.empty())
		return fail("-F and -c cannot be used together");
	NEE_CHECK(options.exports.check(sampling.output));
	if (sampling.call_graph.empty() && (frame_pointers || !options.exports.empty()))
		sampling.call_graph = frame_pointers ? "fp" : "dwarf";
	options.run.target.stacks = !sampling.call_graph.empty();
	return options;
}

Result<Files> create_files(const RecordOptions &options)
{
	return Files{NEE_TRY(PendingFile::create(options.sampling.output)),
		     NEE_TRY(PendingFile::create(options.sampling.output))};
}

// perf does not report every failure to write. So append a page to `output`, which is of no
// use afterwards, and prefer the error that this gives.
Error blame_disk_or(const Error &error, PendingFile &output)
{
	lseek(output.fd(), 0, SEEK_END);
	const Status room = output.write(std::string(PAGE_BYTES, '\0'));

	return room ? error : room.error();
}

// The session ends here, so that a live target is free of probes while the file is finished.
Result<Outcome> measure(std::unique_ptr<Session> session, const RecordOptions &options,
			const std::string &path)
{
	auto sampled = NEE_TRY(sample_session(*session, {options.run.target, options.run.events},
					      options.sampling, path));

	for (const std::string &note : sampled.notes)
		print_error({note});
	for (const std::string &warning : sampled.warnings)
		print_warning(warning);
	// A failure to print the maps must not cost the recording.
	if (const Status printed = print_object_maps(options.run.target); !printed)
		print_warning(printed.error().message);
	Outcome outcome{std::move(sampled),	   session->log(),
			report_outcome(*session),  bool(session->launch_status()),
			session->errors().empty(), {}};

	for (const Event &event : session->events()) {
		if (const std::string cause = event.inexact(); !cause.empty())
			outcome.inexact.push_back({event.spec().text, cause});
	}
	return outcome;
}

Result<FinishedRecording> finish(const RecordOptions &options, const Outcome &outcome,
				 PendingFile &raw, PendingFile &output)
{
	const std::optional<PendingFile> &stops = outcome.sampled.enclave_stops;
	const std::string &destination = output.destination();
	const auto rewrite = [&] {
		Progress progress("perf nee record: finishing the file");

		return finish_recording({raw.path(), output.path(), destination + ".code",
					 outcome.sampled.probes, outcome.sampled.readers,
					 outcome.sampled.started, !options.no_cache,
					 outcome.sampled.enclave_states, stops ? stops->fd() : -1,
					 enclave_stack_bytes(options.sampling.call_graph)},
					outcome.log, progress);
	};
	Result<FinishedRecording> finished = rewrite();
	const std::string kept = destination + ".raw";

	if (!finished && raw.commit_as(kept) && make_readable(kept, outcome.sampled.probes))
		return fail("%s; perf record's own file is kept as %s",
			    blame_disk_or(finished.error(), output).message.c_str(), kept.c_str());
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

void summarize(const RecordOptions &options, const Outcome &outcome,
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
	for (const InexactEvent &probe : outcome.inexact)
		print_inexact(probe, text_writer());
	summarize_stacks(finished.stacks, options.sampling);
}

Status write_exports(const RecordExports &exports, const std::string &recording)
{
	if (exports.empty())
		return {};
	yield_to_signals();
	NEE_CHECK(exports.write(recording, ""));
	for (const std::string &path : exports.paths(""))
		print_summary_line("wrote " + path);
	return {};
}

} // namespace

Result<int> cmd_record(int argc, const char **argv)
{
	RecordOptions options = NEE_TRY(parse(argc, argv));
	BpfRecording bpf =
		NEE_TRY(BpfRecording::prepare(options.bpf_programs, options.run, options.sampling));
	auto session = NEE_TRY(Session::open(options.run.target, options.run.events, true));

	options.sampling.call_graph =
		call_graph_for(options.sampling.call_graph, options.run.target, session->log());
	// Until here Ctrl-C ends the tool at once, so there must be no file to remove.
	outlast_signals();
	auto [output, raw] = NEE_TRY(create_files(options));
	const Result<Outcome> measured = measure(std::move(session), options, raw.path());

	if (!measured)
		return blame_disk_or(measured.error(), output);
	const Outcome &outcome = *measured;

	if (!outcome.started)
		return outcome.status;
	announce_finishing();
	FinishedRecording finished = NEE_TRY(finish(options, outcome, raw, output));

	if (!outcome.complete) {
		std::string partial = output.destination() + ".partial";

		if (finished.samples && output.commit_as(partial))
			summarize(options, outcome, finished, partial);
		return outcome.status;
	}
	NEE_CHECK(output.commit_with_backup());
	summarize(options, outcome, finished, output.destination());
	NEE_CHECK(write_exports(options.exports, output.destination()));
	NEE_CHECK(bpf.summarize(finished.bpf));
	return outcome.status;
}

} // namespace nee
