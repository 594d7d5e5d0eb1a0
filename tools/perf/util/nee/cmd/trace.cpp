// SPDX-License-Identifier: GPL-2.0
#include <cerrno>
#include <cinttypes>
#include <csignal>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/cmd/bpf_options.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/options.hpp"
#include "nee/measure/hit_stream.hpp"
#include "nee/output/hit_lines.hpp"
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
	for (EventSpec &event : options.events)
		event.detail = Detail::Values;
	return options;
}

class Trace {
public:
	explicit Trace(TraceOptions options) : options_(std::move(options)) {}

	Result<int> run()
	{
		session_ = NEE_TRY(Session::open(options_.target, options_.events, false));
		stream_ = NEE_TRY(HitStream::open(*session_, options_.target, options_.events,
						  {[this](const Hit &hit) { print(hit); },
						   {},
						   [this] { note_gap(); },
						   [this] { return !writer_->full(); }}));
		for (const HitSource &source : stream_->sources()) {
			if (source.format)
				prepare_tracepoint(source.format);
		}
		NEE_CHECK(open_output());
		NEE_CHECK(session_->run());
		NEE_CHECK(stream_->finish());
		writer_->send(lines_);
		writer_->wait(LAST_LINES_MS);

		// A reader such as head has had all that it wanted.
		const int status = cut_short_ ? 0 : report_outcome(*session_);
		report_losses();
		NEE_CHECK(print_bpf_maps(options_.target, options_.json));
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
		const std::string &path = options_.output;
		if (!path.empty() && path != "-") {
			file_.reset(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
					 DEFFILEMODE));
			if (!file_)
				return fail_errno("cannot write %s", path.c_str());
		}
		const int fd = file_ ? file_.get() : STDOUT_FILENO;
		// The command has been forked, and keeps its own.
		signal(SIGPIPE, SIG_IGN);
		writer_.emplace(fd);

		// All that this end of a pipe can report is that its reader has gone.
		if (is_pipe(fd) && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY)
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
		decoded_.layout = nullptr;
		if (options_.events[hit.event].probe &&
		    !decode_hit(session_->layouts(hit.event), hit.raw, decoded_)) {
			malformed_++;
			return;
		}
		const auto append = options_.json ? append_hit_json : append_hit_text;
		append(lines_, stream_->sources()[hit.source], hit, decoded_);
		if (lines_.size() >= SEND_BYTES)
			writer_->send(lines_);
	}

	// A run can last for days, so do not wait for its end to say so.
	void note_gap()
	{
		if (!std::exchange(gap_seen_, true))
			print_warning(
				"hits come faster than they can be printed; those that are lost will be counted at the end");
	}

	void report_losses() const
	{
		for (const HitSource &source : stream_->sources()) {
			if (source.lost)
				print_warning(format(
					"%s: %" PRIu64 " of %" PRIu64
					" hits were lost; narrow them with --filter, or print to a file with -o",
					source.name.c_str(), source.lost,
					source.lost + source.delivered));
		}
		if (malformed_)
			print_warning(format("%" PRIu64 " hits could not be decoded", malformed_));
	}

	TraceOptions options_;
	Fd file_;
	std::optional<LineWriter> writer_;
	std::unique_ptr<Session> session_;
	std::unique_ptr<HitStream> stream_;
	std::string lines_;
	DecodedHit decoded_;
	uint64_t malformed_ = 0;
	bool gap_seen_ = false;
	bool cut_short_ = false; // nobody reads the output any more, or it cannot be written
};

} // namespace

Result<int> cmd_trace(int argc, const char **argv)
{
	return Trace(NEE_TRY(parse_trace_options(argc, argv))).run();
}

} // namespace nee
