// SPDX-License-Identifier: GPL-2.0
// Runs perf record beside a session. perf record keeps its state in globals, so it gets a child
// process, which is driven over its --control socket. Each probe is an event on its command line
// under a stand-in name. The command is started only once perf record's events are enabled.
#include "nee/record/sampler.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <deque>
#include <fcntl.h>
#include <optional>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "nee/arch/x86_64/enclave_abi.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/enclave_states.h"
#include "nee/bridge/mend.h"
#include "nee/bridge/record.h"
#include "nee/bridge/rewrite.h"
#include "nee/measure/perf_events.hpp"
#include "nee/measure/string_filter.hpp"
#include "nee/probe/enclave_counters.hpp"
#include "nee/probe/enclave_events.hpp"
#include "nee/record/enclave/enclave_recording.hpp"
#include "nee/record/file_keeper.hpp"
#include "nee/record/perf_child.hpp"
#include "nee/record/probe_events.hpp"
#include "nee/record/recorded_hits.hpp"
#include "nee/record/series/series_finisher.hpp"
#include "nee/target/threads.hpp"

namespace nee {
namespace {

constexpr uint64_t MEGABYTE = 1 << 20;
// perf's own default holds 60 stack dumps, which a probe delivers in under a millisecond.
constexpr uint64_t RING_FOR_PROBES_WITH_DUMPS = 64 * MEGABYTE;
constexpr uint64_t RING_FOR_PROBES_OR_DUMPS = 8 * MEGABYTE;
constexpr uint64_t RAM_PER_RING_BYTE = 8;
constexpr uint64_t KEEP_FILES_MS = 10;
constexpr uint64_t SWITCH_POLL_MS = 20;
// By so long after a sample, the log has the code that it fell in.
constexpr uint64_t NAMES_KNOWN_NS = 250 * NS_PER_MS;
// A file's first samples may be so much older than the notice of its start.
constexpr uint64_t OVERLAP_NS = 5 * NS_PER_SECOND;
constexpr uint64_t PREVIEW_MS = 10;
constexpr uint64_t DRAIN_MS = 2;

// The size of each CPU's ring in bytes; zero to leave it to perf.
uint64_t default_ring(bool probes, bool dumps)
{
	uint64_t budget = sysconf(_SC_PHYS_PAGES) * PAGE_BYTES / RAM_PER_RING_BYTE;
	uint64_t ring = probes && dumps ? RING_FOR_PROBES_WITH_DUMPS : RING_FOR_PROBES_OR_DUMPS;
	rlimit locked;

	if (!nee_may_lock_memory() && !getrlimit(RLIMIT_MEMLOCK, &locked))
		budget = std::min<uint64_t>(budget, locked.rlim_cur);
	// Each ring has a page more, and another perf of the user may have taken the free
	// allowance.
	while (ring && (ring + PAGE_BYTES) * sysconf(_SC_NPROCESSORS_ONLN) > budget)
		ring /= 2;
	return (probes || dumps) && ring >= MEGABYTE ? ring : 0;
}

// The bytes of stack that each sample keeps.
Result<uint32_t> dump_size(std::string_view call_graph)
{
	constexpr uint64_t USUAL = 8 << 10, WORD = sizeof(uint64_t), MOST = UINT16_MAX & -WORD;

	if (call_graph == "dwarf")
		return USUAL;
	if (!consume(call_graph, "dwarf,"))
		return starts_with(call_graph, "fp") ? NEE_STACK_TOP_BYTES : 0;
	const std::optional<uint64_t> size = parse_number(call_graph);

	if (!size || !*size || *size > MOST)
		return fail("--call-graph dwarf,%s: the size must be from 1 to %" PRIu64 " bytes",
			    std::string(call_graph).c_str(), MOST);
	return std::max<uint64_t>(*size + WORD - 1, NEE_STACK_TOP_BYTES + WORD) & -WORD;
}

std::string stand_in_for(size_t event)
{
	return format("elwfp_%zu", event);
}

std::vector<RecordedProbe> probes_of(const Session &session, const ProbeEvents &probe_events)
{
	std::vector<RecordedProbe> probes;

	for (const Event &event : session.events()) {
		const SiteSet *set = event.sites();

		if (!set)
			continue;
		const std::string stand_in = stand_in_for(&event - session.events().data());

		probes.push_back({stand_in, printable(event.spec().text), event.layouts(),
				  probe_events.ids_of(stand_in), set->lost_samples(),
				  set->sites_with_callers()});
	}
	return probes;
}

// perf record's command line.
struct Invocation {
	std::vector<std::string> arguments;
	nee_record_extras extras = {};
	size_t probes = 0;
	ProbeEvents probe_events;

	void add(const char *option, const std::string &value)
	{
		if (!value.empty())
			arguments.insert(arguments.end(), {option, value});
	}

	void add_event(const RecordedEvent &event, const std::string &terms)
	{
		add("--event", event.pmu + "/" + event.terms + "," + terms + "/u");
	}

	void add_probe(const std::string &name, SiteSet &set, uint64_t period)
	{
		const RecordedEvent event = *set.recorded_event();

		add_event(event, format("period=%" PRIu64 ",name=%s", period, name.c_str()));
		probe_events.add(name, set);
		probes++;
		extras.probe = {event.attr.type, event.attr.config};
	}

	void add_enclave_states(const RecordedEvent &event)
	{
		add_event(event, "period=1,call-graph=no,name=" NEE_STATE_EVENT);
		extras.enclave_states = true;
		extras.exit_registers = arch::ENCLAVE_EXIT_REGISTERS;
		extras.state = {event.attr.type, event.attr.config};
	}
};

Result<Invocation> plan(const Session &session, const SampledRun &run,
			const SamplingOptions &sampling)
{
	Invocation record;

	// Build ids are gathered once nested code is in the file. The clock is the log's.
	record.arguments = {"record", "--no-buildid", "--timestamp", "--clockid=monotonic"};
	// A mapping's record has room for a build id or an inode, and images are found by inode.
	record.arguments.emplace_back("--no-buildid-mmap");
	if (!session.pid())
		record.arguments.emplace_back("--all-cpus");
	record.extras.stack_bytes = NEE_TRY(dump_size(sampling.call_graph));
	record.extras.threads_only = session.pid() && !run.target.inherit;

	for (size_t i = 0; i < run.events.size(); i++) {
		if (SiteSet *set = run.events[i].probe ? session.events()[i].sites() : nullptr) {
			record.add_probe(stand_in_for(i), *set,
					 std::max<uint64_t>(sampling.period, 1));
			record.extras.arguments |=
				run.events[i].detail == Detail::Values && set->records_values();
		} else {
			const auto on_strings = NEE_TRY(string_filter_of(run.events[i]));

			record.add("--event", run.events[i].text);
			record.add("--filter", on_strings ? on_strings->for_resident_hits()
							  : run.events[i].filter);
		}
	}
	const std::string for_enclaves = run.events.empty() ? event_for_enclaves(run.target) : "";

	record.add("--event", for_enclaves);
	if (stops_enclaves(run.target)) {
		record.extras.exit_registers = arch::ENCLAVE_EXIT_REGISTERS;
	} else if (auto states = enclave_state_event(run.target,
						     enclave_stack_bytes(sampling.call_graph))) {
		// perf adds its default only where there is no event at all.
		record.add("--event", run.events.empty() && for_enclaves.empty() ? "cycles:P" : "");
		record.add_enclave_states(*states);
	}

	bool probes = record.probes > 0;
	bool dumps = record.extras.stack_bytes > NEE_STACK_TOP_BYTES;
	// perf record does not empty its rings while it switches files.
	uint64_t ring = default_ring(probes || (sampling.switching && !dumps), dumps);

	// No probe's sample is in BPF code, and perf's thread that follows that is slow to stop.
	if (probes && record.probes == run.events.size())
		record.arguments.emplace_back("--no-bpf-event");
	if (sampling.switching)
		record.arguments.emplace_back("--switch-output=signal");
	if (probes)
		record.arguments.emplace_back("--sample-identifier");
	// With "dwarf", perf would not have the kernel follow frame pointers beyond the dump.
	record.add("--call-graph", dumps ? "fp" : sampling.call_graph);
	// A probe's samples have the shape that its sites were given, and names of their own.
	if (sampling.call_graph.empty() && !probes)
		record.extras.stack_bytes = top_bytes_for(session.log());
	record.add("--freq", sampling.frequency);
	record.add("--count", sampling.period ? std::to_string(sampling.period) : "");
	record.add("--mmap-pages", sampling.ring.empty() && ring ? std::to_string(ring / PAGE_BYTES)
								 : sampling.ring);
	return record;
}

// Runs in the child. It first waits for a line with the pids to record, so that it lists their
// threads only while await_events() keeps new ones from starting.
int run_recorder(int control, int argc, const char **argv, const nee_record_extras &extras)
{
	std::vector<const char *> arguments(argv, argv + argc);
	std::string pids;
	char next = 0;

	while (read(control, &next, 1) == 1 && next != '\n')
		pids += next;
	if (next != '\n')
		return -1;
	if (!pids.empty())
		arguments.insert(arguments.end(), {"--pid", pids.c_str()});
	arguments.push_back(nullptr);
	return nee_record(arguments.size() - 1, arguments.data(), &extras);
}

// Lets the child go on. It answers the ping from its main loop, by when its events are enabled.
// Returns how many threads may have started between its listing and its opening.
Result<size_t> await_events(Session &session, const Target &target, const Fd &control,
			    PerfChild &record)
{
	std::optional<CloneGate> gate;
	std::string request;
	char answer[16];

	if (target.pid)
		gate.emplace([&] { return session.processes(); });
	for (const pid_t pid : session.pid() ? session.processes() : std::vector<pid_t>())
		request += format(request.empty() ? "%d" : ",%d", pid);
	request += "\nping\n";
	send(control.get(), request.data(), request.size(), MSG_NOSIGNAL);
	NEE_CHECK(session.wait_readable(control.get()));
	const size_t new_threads = gate ? gate->new_threads() : 0;

	gate.reset();
	if (recv(control.get(), answer, sizeof(answer), 0) <= 0)
		NEE_CHECK(record.wait());
	return new_threads;
}

// The bytes of perf record's file to keep. On a full disk, the end makes room for the header and,
// since a sample shrinks to a few percent of its dump, for the finished recording.
uint64_t bytes_to_keep(int file, bool dumps)
{
	constexpr uint64_t HEADER_ROOM = 64 << 10, SHARE_FOR_FINISHING = 8;
	const std::string filler(HEADER_ROOM, '\0');
	const uint64_t size = lseek(file, 0, SEEK_END);

	if (write(file, filler.data(), filler.size()) == ssize_t(filler.size()))
		return size;
	return size - std::min(size, HEADER_ROOM + (dumps ? size / SHARE_FOR_FINISHING : 0));
}

class Sampler {
public:
	Sampler(Session &session, Invocation recorder, const FinishPlan &plan_finish)
		: session_(session), invocation_(std::move(recorder)), plan_finish_(plan_finish)
	{
	}

	Result<Sampled> run(const SampledRun &run, const SamplingOptions &sampling)
	{
		// A reader may need to know what a running process held before the first sample.
		preview(false);
		const size_t new_threads = NEE_TRY(start_recorder(run.target, sampling));

		session_.on_readable(control_.get(), [this] { take_answer(); });
		keeper_.emplace(session_.log());
		session_.every(KEEP_FILES_MS, [this] { keeper_->keep_new_files(); });
		// A ping makes perf record empty its rings, so that the next turn has fresh
		// samples.
		session_.every(PREVIEW_MS, [this] {
			preview(false);
			if (readers_->active())
				ping();
		});
		if (invocation_.probes)
			session_.every(DRAIN_MS, [this] { drain(); });
		session_.before_exit([this](pid_t pid) {
			if (!readers_->find(pid, monotonic_ns()))
				return;
			drain();
			preview(true);
		});
		if (switch_)
			session_.every(SWITCH_POLL_MS, [this] { advance_series(); });
		enclaves_.emplace(session_, run.target, run.events, sampling, sampling.output);
		const Status ran = session_.run();

		drain();
		enclaves_->finish();
		keeper_->keep_new_files();
		session_.forget(control_.get());
		record_->terminate();
		const Status recorded = record_->wait();

		end_series();
		NEE_CHECK(ran);
		if (!recorded && !mend())
			return recorded.error();
		preview(true);
		return last_file(recorded ? hits_->status() : recorded, new_threads);
	}

private:
	struct RawFile {
		PendingFile file;
		uint64_t closed = 0; // when that was noticed
	};

	// Returns what await_events() does.
	Result<size_t> start_recorder(const Target &target, const SamplingOptions &sampling)
	{
		int ends[2];

		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
			return fail_errno("cannot start perf record");
		Fd remote(ends[1]);

		control_.reset(ends[0]);
		hits_.emplace(session_, sampling.output);
		NEE_CHECK(invocation_.probe_events.prepare());
		files_.push_back({NEE_TRY(PendingFile::create(sampling.output))});
		const PendingFile &first = files_.back().file;

		if (sampling.switching)
			switch_.emplace(*sampling.switching, sampling.output);
		invocation_.add("--output",
				switch_ ? NEE_TRY(switch_->prepare(first)) : first.path());
		invocation_.add("--control", format("fd:%d,%d", remote.get(), remote.get()));
		const auto recorder = [&](int argc, const char **argv) {
			session_.leave_in_child();
			invocation_.probe_events.enter_recorder();
			if (switch_)
				switch_->enter_recorder();
			return run_recorder(remote.get(), argc, argv, invocation_.extras);
		};

		record_.emplace(NEE_TRY(PerfChild::start(invocation_.arguments, recorder)));
		remote.reset();
		const size_t new_threads =
			NEE_TRY(await_events(session_, target, control_, *record_));

		header_.reset(nee_copy_header(files_.front().file.fd()));
		NEE_CHECK(invocation_.probe_events.connect(record_->pid()));
		hits_->discard_earlier();
		return new_threads;
	}

	// A failure to write ends the run, as perf record's does.
	void drain()
	{
		hits_->drain(*readers_);
		if (!hits_->status())
			session_.stop();
	}

	void ping()
	{
		if (!std::exchange(pinged_, true))
			send(control_.get(), "ping\n", strlen("ping\n"), MSG_NOSIGNAL);
	}

	// perf record ends by itself when the target does. If it fails, the run ends, and a
	// command runs on unmeasured.
	void take_answer()
	{
		char answer[16];

		pinged_ = recv(control_.get(), answer, sizeof(answer), 0) <= 0;
		if (!pinged_)
			return;
		if (!record_->wait())
			session_.stop();
		session_.forget(control_.get());
	}

	void preview(bool all)
	{
		while (records_followed_ < session_.log().size())
			readers_->follow(session_.log()[records_followed_++], session_.reader());
		if (!files_.empty())
			readers_->preview(header_.get(), files_.back().file.fd(), all);
	}

	void take_new_file()
	{
		if (std::optional<PendingFile> next =
			    switch_ ? switch_->take_new_file() : std::nullopt) {
			preview(true);
			readers_->start_new_file();
			files_.back().closed = monotonic_ns();
			files_.push_back({std::move(*next)});
		}
	}

	// A switch waits for the last recording to be finished, so that files cannot pile up.
	void advance_series()
	{
		take_new_file();
		if (finisher_.busy())
			return;
		finishing_.reset();
		if (!finisher_.status()) {
			session_.stop();
		} else if (files_.size() > 1) {
			if (monotonic_ns() - files_.front().closed >= NAMES_KNOWN_NS)
				finish_oldest();
		} else if (switch_->is_due(files_.back().file, hits_->bytes())) {
			// Until now, perf record's file knows every process that a hit is from.
			drain();
			hits_->end_file();
			switched_ = switch_->send_next_file();
			if (switched_)
				record_->switch_output();
			else
				session_.stop();
		}
		// perf record can miss a signal that comes just before it sleeps.
		if (switch_->is_awaited())
			ping();
	}

	void end_series()
	{
		take_new_file();
		for (finisher_.wait(); files_.size() > 1; finisher_.wait())
			finish_oldest();
	}

	void finish_oldest()
	{
		const uint64_t needed_from =
			std::max(files_.front().closed, OVERLAP_NS) - OVERLAP_NS;
		const auto finish = plan_finish_();
		auto sampled = take_oldest();

		finisher_.start([&](std::string &tasks) {
			session_.leave_in_child();
			Status finished = finish(sampled);

			tasks = *sampled.tasks;
			return finished;
		});
		// The file is the fork's now, which may keep it under another name.
		finishing_.emplace(std::move(sampled.raw));
		preview(false);
		session_.shorten_log(needed_from);
		records_followed_ = session_.log().size();
		keeper_.emplace(session_.log());
		readers_->forget_before(needed_from);
		if (enclaves_->stops() >= 0)
			first_stop_ = EnclaveStops::drop_before(
				enclaves_->stops(), first_stop_,
				std::exchange(stops_needed_from_, needed_from));
	}

	Sampled take_oldest()
	{
		RecordedHits::Batch hits = hits_->take_oldest(files_.size() == 1);
		Sampled sampled{std::move(files_.front().file),
				std::move(hits.file),
				probes_of(session_, invocation_.probe_events),
				readers_,
				started_,
				invocation_.extras.enclave_states,
				Fd(fcntl(enclaves_->stops(), F_DUPFD_CLOEXEC, 0)),
				first_stop_};

		files_.pop_front();
		for (const auto &[probe, lost] : hits.lost)
			sampled.probes[probe].lost_hits = lost;
		for (RecordedProbe &probe : sampled.probes)
			probe.lost -= std::exchange(lost_before_[probe.stand_in], probe.lost);
		if (switch_)
			sampled.tasks = finisher_.tasks();
		sampled.warnings = record_->take_messages();
		return sampled;
	}

	bool mend()
	{
		const std::vector<std::string> names = invocation_.probe_events.event_names();
		const int file = files_.back().file.fd();
		const bool dumps = invocation_.extras.stack_bytes > NEE_STACK_TOP_BYTES;
		std::vector<const char *> texts;

		for (const std::string &name : names)
			texts.push_back(name.c_str());
		return !nee_mend_file(file, bytes_to_keep(file, dumps), header_.get(), texts.data(),
				      texts.size());
	}

	Sampled last_file(const Status &recorded, size_t new_threads)
	{
		auto sampled = take_oldest();
		std::vector<std::string> &warnings = sampled.warnings;

		// The error has perf record's messages already.
		if (!recorded)
			warnings.clear();
		for (const auto &more : {enclaves_->warnings(), readers_->warnings()})
			warnings.insert(warnings.end(), more.begin(), more.end());
		if (new_threads)
			warnings.push_back(format(
				"%zu of the target's threads started as the recording was set up, and may be missing from it",
				new_threads));
		sampled.notes = enclaves_->notes();
		sampled.recorded = recorded;
		sampled.series = switched_ ? finisher_.status() : switched_;
		return sampled;
	}

	Session &session_;
	Invocation invocation_;
	const FinishPlan &plan_finish_;
	const uint64_t started_ = monotonic_ns();
	std::optional<OutputSwitch> switch_;
	Status switched_;
	std::deque<RawFile> files_; // perf record is writing the last
	std::optional<RecordedHits> hits_;
	Fd header_;
	Fd control_;
	bool pinged_ = false;
	std::optional<PerfChild> record_;
	std::optional<FileKeeper> keeper_;
	std::shared_ptr<FrameReaders> readers_ = std::make_shared<FrameReaders>();
	size_t records_followed_ = 0;
	std::optional<EnclaveRecording> enclaves_;
	uint64_t first_stop_ = 0;
	uint64_t stops_needed_from_ = 0;	      // by the file that is being finished
	std::map<std::string, uint64_t> lost_before_; // by probe, in earlier files
	std::optional<PendingFile> finishing_;
	SeriesFinisher finisher_;
};

} // namespace

Result<SampleShape> sample_shape(const SamplingOptions &sampling)
{
	const uint32_t stack_bytes = NEE_TRY(dump_size(sampling.call_graph));

	// The sample's own address is the chain's first frame.
	return SampleShape{std::max<uint64_t>(sampling.period, 1), stack_bytes,
			   stack_bytes ? nee_callchain_frames() - 1 : 0,
			   sampling.ring.empty() ? 0 : nee_ring_bytes(sampling.ring.c_str())};
}

Result<Sampled> sample_session(Session &session, const SampledRun &run,
			       const SamplingOptions &sampling, const FinishPlan &plan_finish)
{
	return Sampler(session, NEE_TRY(plan(session, run, sampling)), plan_finish)
		.run(run, sampling);
}

} // namespace nee
