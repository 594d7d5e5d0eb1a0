// SPDX-License-Identifier: GPL-2.0
/*
 * perf nee trace. The session's loop turns hits into lines, and a LineWriter's thread writes them.
 * When the reader is slow, hits stay in their rings, which count those that do not fit.
 */
#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <fcntl.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/bpf/buffers/object_buffers.hpp"
#include "nee/cmd/bpf_options.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/object_maps.hpp"
#include "nee/cmd/options.hpp"
#include "nee/measure/call_graph.hpp"
#include "nee/measure/call_strings.hpp"
#include "nee/measure/probe_tolls.hpp"
#include "nee/measure/string_filter.hpp"
#include "nee/output/line_writer.hpp"
#include "nee/output/tracepoints.hpp"

namespace nee {
namespace {

constexpr uint64_t SEND_MS = 25;
constexpr size_t SEND_BYTES = 64 << 10;
// How long the warnings, and the probes' removal, wait for the last lines to be read.
constexpr uint64_t LAST_LINES_MS = 1000;

enum class Format {
	Text,
	Json,
	Perfetto
};

struct TraceOptions : RunOptions {
	Format format{Format::Text};
	std::string output;
	bool graph = false;
	GraphLimits limits;
};

// Such as 250us or 1.5ms.
Result<uint64_t> parse_duration(const char *text)
{
	constexpr std::pair<std::string_view, double> UNITS[] = {
		{"ns", 1}, {"us", 1e3}, {"\u00b5s", 1e3}, {"ms", 1e6}, {"s", 1e9}};
	constexpr double MOST_NS = 1e18;
	char *rest = nullptr;
	const double number = strtod(text, &rest);
	for (const auto &[unit, ns] : UNITS) {
		if (rest != text && lower_case(trim(rest)) == unit && number >= 0 &&
		    number * ns < MOST_NS)
			return uint64_t(number * ns);
	}
	return fail("--min-duration takes a number and ns, us, ms or s, not '%s'", text);
}

Result<Format> choose_format(const std::string &typed, bool json, const std::string &output)
{
	const std::string name = lower_case(trim(typed)), file = lower_case(output);
	if (json && !name.empty() && name != "json")
		return fail("--json and --format %s cannot be used together", typed.c_str());
	if (json || name == "json")
		return Format::Json;
	if (name == "perfetto" && (output.empty() || output == "-"))
		return fail("--format perfetto needs a file; give one with -o");
	if (name == "perfetto" ||
	    (name.empty() && (ends_with(file, ".pftrace") || ends_with(file, ".perfetto-trace"))))
		return Format::Perfetto;
	if (name.empty() || name == "text")
		return Format::Text;
	return fail("--format takes text, json or perfetto, not '%s'", typed.c_str());
}

// Or else its hits are single points.
bool names_calls(const EventSpec &event)
{
	const std::optional<ProbeSpec> &probe = event.probe;
	return probe && !probe->usdt && !probe->address && !probe->at_return && !probe->at_offset;
}

Result<TraceOptions> parse_trace_options(int argc, const char **argv)
{
	TraceOptions options;
	bool json = false;
	std::string format_name, least;
	const Usage usage{"perf nee trace -e <event> [<options>] -- <command>",
			  "perf nee trace -e <event> [<options>] {-p <pid> | -a} [-- <command>]"};
	std::vector<Option> own = {
		flag_option('j', "json", "print one JSON object a line", json),
		text_option(0, "format", "text|json|perfetto",
			    "perfetto is the default for FILE.pftrace", format_name),
		text_option('o', "output", "file", "print to this file, not to standard output",
			    options.output),
		flag_option(0, "graph", "show nested calls with their durations", options.graph),
		number_option('D', "max-depth", "n", "with --graph, leave out calls nested deeper",
			      options.limits.depth, 1, UINT32_MAX),
		text_option(0, "min-duration", "time",
			    "with --graph, leave out calls shorter than this, such as 50us", least),
	};
	static_cast<RunOptions &>(options) =
		NEE_TRY(parse_run_options(argc, argv, usage, std::move(own), true));

	options.format = NEE_TRY(choose_format(format_name, json, options.output));
	if (!least.empty())
		options.limits.least_ns = NEE_TRY(parse_duration(least.c_str()));
	NEE_CHECK(default_to_program_probes(options));
	if (options.events.empty() && options.target.bpf.empty())
		return fail("there is nothing to trace; give a probe or a tracepoint with -e");
	if (options.graph &&
	    std::none_of(options.events.begin(), options.events.end(), names_calls))
		return fail(
			"--graph needs functions, as in -e 'elwfp:parse*', with no +OFFSET or %%return");
	options.graph |= options.format == Format::Perfetto;
	if (!options.graph && (!least.empty() || options.limits.depth != GraphLimits().depth))
		return fail("--max-depth and --min-duration are for --graph");

	for (EventSpec &event : options.events) {
		event.by_function = event.with_values = options.graph && names_calls(event);
		event.detail = event.with_values ? Detail::Calls : Detail::Values;
		event.yield = Yield::Stream;
	}
	return options;
}

class Trace {
public:
	explicit Trace(TraceOptions options)
		: options_(std::move(options)),
		  format_(options_.format == Format::Json ? json_writer() : text_writer()),
		  timeline_(options_.format == Format::Perfetto ? perfetto_writer() : nullptr),
		  graph_(options_.limits, [this](const CallRow &row) { write(row); })
	{
	}

	Result<int> run()
	{
		survive_failed_writes();
		buffers_ = NEE_TRY(ObjectBuffers::open(options_.target.bpf, print_warning));
		session_ = NEE_TRY(Session::open(options_.target, options_.events, false));
		std::vector<const Event *> events;
		for (const Event &event : session_->events())
			events.push_back(&event);
		stream_ = NEE_TRY(HitStream::open(
			*session_, options_.target, events,
			{[this](const Hit &hit) { print(hit); },
			 [this](pid_t tid) { graph_.end_thread(tid); }, [this] { note_gap(); },
			 [this] { return is_ready(); }, [this](uint64_t time) { advance(time); }}));
		open_strings();
		for (const HitSource &source : stream_->sources()) {
			if (source.format)
				prepare_tracepoint(source.format);
		}
		malformed_.resize(stream_->sources().size());
		undecided_.resize(malformed_.size());
		watch_probe_tolls(*session_, options_.target, print_warning);
		NEE_CHECK(open_output());
		NEE_CHECK(session_->run());
		NEE_CHECK(stream_->finish());
		buffers_->take_rest(print_record_);
		graph_.end_all(CallRow::Ending::Unfinished);
		writer_->send(lines_);
		writer_->wait(LAST_LINES_MS);

		// A reader such as head has had all that it wanted.
		if (!cut_short_)
			print_marks();
		const int status = cut_short_ ? session_->exit_status() : report_outcome(*session_);
		NEE_CHECK(print_object_maps(options_.target, format_));
		strings_.reset();
		stream_.reset();
		session_.reset();
		const Status written = writer_->finish();
		if (!written && written.error().code != EPIPE)
			return written.error();
		return status;
	}

private:
	// Not before the events have opened, so that bad input leaves an earlier file alone.
	Status open_output()
	{
		NEE_CHECK(output_.redirect(options_.output, false));
		writer_.emplace(output_);
		const int fd = output_.fd();

		// All that this end of a pipe can report is that its reader has gone.
		if (output_.is_pipe() && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY)
			session_->on_readable(fd, [this] { cut_short(); });
		session_->every(SEND_MS, [this] {
			writer_->send(lines_);
			if (!writer_->status())
				cut_short();
		});
		return {};
	}

	void cut_short()
	{
		cut_short_ = true;
		session_->stop();
	}

	void open_strings()
	{
		auto strings = CallStrings::open(options_.target, *session_, stream_->sources());
		if (strings)
			strings_ = std::move(*strings);
		else
			print_warning("the strings of system calls are shown as addresses: " +
				      strings.error().message);
	}

	bool is_ready() { return !writer_->full() && !(strings_ && strings_->are_awaited()); }

	void advance(uint64_t time)
	{
		if (strings_)
			strings_->advance(time);
		buffers_->poll();
		buffers_->take_until(time, print_record_);
		graph_.advance(time);
	}

	void print(const BufferRecord &record)
	{
		const HitSource source{record.buffer};
		const std::string_view comm = record.tid && record.comm.empty()
						      ? stream_->name_of(record.tid)
						      : record.comm;
		const Hit hit{0, record.time, record.pid, record.tid, 0, comm, 0, {}};
		write_in_place({source, hit, DecodedHit(), {}, nullptr, &record.value});
	}

	void print(const Hit &hit)
	{
		buffers_->take_until(hit.time, print_record_);
		const HitSource &source = stream_->sources()[hit.source];
		decoded_.layout = nullptr;
		if (source.event->spec().probe &&
		    !decode_hit(source.event->layouts(), hit.raw, decoded_)) {
			malformed_[hit.source]++;
			return;
		}
		if (source.event->spec().detail == Detail::Calls)
			return graph_.add(source, hit, decoded_);

		const std::vector<CallString> *strings = strings_ ? strings_->of(hit) : nullptr;
		const std::optional<bool> passes =
			source.late_filter ? source.late_filter->passes(hit, strings) : true;
		undecided_[hit.source] += !passes;
		if (passes.value_or(false))
			write_in_place({source, hit, decoded_, {}, strings});
	}

	void write_in_place(HitRow row)
	{
		if (options_.graph)
			row.depth = graph_.place(row.hit);
		if (!options_.graph || row.depth)
			write(row);
	}

	template <typename Row>
	void write(const Row &row)
	{
		if (timeline_)
			timeline_->write(lines_, row);
		else
			format_.write(lines_, row);
		if (lines_.size() >= SEND_BYTES)
			writer_->send(lines_);
	}

	// A run can last for days, so do not wait for its end to say so.
	void note_gap()
	{
		graph_.end_all(CallRow::Ending::Lost);
		if (!std::exchange(gap_seen_, true))
			print_warning(
				"hits come faster than they can be printed, and those that are lost will be counted at the end; narrow them with --filter, or print to a file with -o");
	}

	// They go to standard error, so that every line of the trace itself is a hit.
	void print_marks()
	{
		for (size_t index = 0; index < malformed_.size(); index++) {
			const HitSource &source = stream_->sources()[index];
			std::string why = source.event->inexact();
			const auto add = [&](uint64_t hits, const char *fate) {
				if (hits)
					why += format("%s%" PRIu64 " of %" PRIu64 " hits were %s",
						      why.empty() ? "" : "; ", hits,
						      source.lost + source.delivered, fate);
			};
			add(source.lost, "lost");
			add(malformed_[index], "malformed");
			add(graph_.undecided(source) + undecided_[index],
			    "left out, as the filter needed memory that could not be read");
			if (source.cost_unknown && source.event->spec().detail == Detail::Calls)
				why.append(why.empty() ? "" : "; ").append(UNKNOWN_COST);
			if (!why.empty())
				print_inexact({source.name, why}, format_);
		}
		for (const auto &[buffer, why] : buffers_->marks())
			print_inexact({buffer, why}, format_);
		if (const uint64_t lost = strings_ ? strings_->lost() : 0)
			print_inexact({"syscalls:*", format("%" PRIu64 " strings were lost", lost)},
				      format_);
	}

	TraceOptions options_;
	const Writer &format_;
	std::unique_ptr<TraceWriter> timeline_; // if there is one, it takes the trace itself
	CallGraph graph_;
	OutputFile output_{STDOUT_FILENO, "the trace"};
	std::optional<LineWriter> writer_;
	std::unique_ptr<Session> session_;
	std::unique_ptr<HitStream> stream_;
	std::unique_ptr<CallStrings> strings_; // null if there are none
	std::unique_ptr<ObjectBuffers> buffers_;
	const ObjectBuffers::Handler print_record_ = [this](const BufferRecord &record) {
		print(record);
	};
	std::string lines_;
	DecodedHit decoded_;
	std::vector<uint64_t> malformed_; // hits, by source
	std::vector<uint64_t> undecided_; // likewise, of those that came late
	bool gap_seen_ = false;
	bool cut_short_ = false; // nobody reads the output any more, or it cannot be written
};

} // namespace

Result<int> cmd_trace(int argc, const char **argv)
{
	return Trace(NEE_TRY(parse_trace_options(argc, argv))).run();
}

} // namespace nee
