// SPDX-License-Identifier: GPL-2.0
/*
 * perf nee trace. The session's loop turns hits into lines, and a LineWriter's thread writes them.
 * When the reader is slow, hits stay in the kernel's rings, which count those that do not fit.
 */
#include <cerrno>
#include <cinttypes>
#include <fcntl.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/cmd/bpf_options.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/object_maps.hpp"
#include "nee/cmd/options.hpp"
#include "nee/measure/hit_stream.hpp"
#include "nee/output/line_writer.hpp"
#include "nee/output/tracepoints.hpp"

namespace nee {
namespace {

constexpr uint64_t SEND_MS = 25;
constexpr size_t SEND_BYTES = 64 << 10;
// How long the warnings, and the probes' removal, wait for the last lines to be read.
constexpr uint64_t LAST_LINES_MS = 1000;

struct TraceOptions : RunOptions {
	bool json = false;
	std::string output;
};

Result<TraceOptions> parse_trace_options(int argc, const char **argv)
{
	TraceOptions options;
	const Usage usage{"perf nee trace -e <event> [<options>] -- <command>",
			  "perf nee trace -e <event> [<options>] {-p <pid> | -a} [-- <command>]"};
	std::vector<Option> own = {
		flag_option('j', "json", "print one JSON object a line", options.json),
		text_option('o', "output", "file", "print to this file, not to standard output",
			    options.output),
	};
	static_cast<RunOptions &>(options) =
		NEE_TRY(parse_run_options(argc, argv, usage, std::move(own)));

	NEE_CHECK(default_to_program_probes(options));
	if (options.events.empty() && options.target.bpf.empty())
		return fail("there is nothing to trace; give a probe or a tracepoint with -e");
	for (EventSpec &event : options.events) {
		event.detail = Detail::Values;
		event.yield = Yield::Stream;
	}
	return options;
}

class Trace {
public:
	explicit Trace(TraceOptions options)
		: options_(std::move(options)),
		  format_(options_.json ? json_writer() : text_writer())
	{
	}

	Result<int> run()
	{
		survive_failed_writes();
		session_ = NEE_TRY(Session::open(options_.target, options_.events, false));
		std::vector<const Event *> events;
		for (const Event &event : session_->events())
			events.push_back(&event);
		stream_ = NEE_TRY(HitStream::open(*session_, options_.target, events,
						  {[this](const Hit &hit) { print(hit); },
						   {},
						   [this] { note_gap(); },
						   [this] { return !writer_->full(); }}));
		for (const HitSource &source : stream_->sources()) {
			if (source.format)
				prepare_tracepoint(source.format);
		}
		malformed_.resize(stream_->sources().size());
		NEE_CHECK(open_output());
		NEE_CHECK(session_->run());
		NEE_CHECK(stream_->finish());
		writer_->send(lines_);
		writer_->wait(LAST_LINES_MS);

		// A reader such as head has had all that it wanted.
		if (!cut_short_)
			print_marks();
		const int status = cut_short_ ? session_->exit_status() : report_outcome(*session_);
		NEE_CHECK(print_object_maps(options_.target, format_));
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

	void print(const Hit &hit)
	{
		const HitSource &source = stream_->sources()[hit.source];
		decoded_.layout = nullptr;
		if (source.event->spec().probe &&
		    !decode_hit(source.event->layouts(), hit.raw, decoded_)) {
			malformed_[hit.source]++;
			return;
		}
		format_.write(lines_, HitRow{source, hit, decoded_});
		if (lines_.size() >= SEND_BYTES)
			writer_->send(lines_);
	}

	// A run can last for days, so do not wait for its end to say so.
	void note_gap()
	{
		if (!std::exchange(gap_seen_, true))
			print_warning(
				"hits come faster than they can be printed, and those that are lost will be counted at the end; narrow them with --filter, or print to a file with -o");
	}

	// They go to standard error, so that every line of the trace itself is a hit.
	void print_marks() const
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
			if (!why.empty())
				print_inexact({source.name, why}, format_);
		}
	}

	TraceOptions options_;
	const Writer &format_;
	OutputFile output_{STDOUT_FILENO, "the trace"};
	std::optional<LineWriter> writer_;
	std::unique_ptr<Session> session_;
	std::unique_ptr<HitStream> stream_;
	std::string lines_;
	DecodedHit decoded_;
	std::vector<uint64_t> malformed_; // hits, by source
	bool gap_seen_ = false;
	bool cut_short_ = false; // nobody reads the output any more, or it cannot be written
};

} // namespace

Result<int> cmd_trace(int argc, const char **argv)
{
	return Trace(NEE_TRY(parse_trace_options(argc, argv))).run();
}

} // namespace nee
