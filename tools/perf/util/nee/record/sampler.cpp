// SPDX-License-Identifier: GPL-2.0
// Runs perf record beside a session. perf record keeps its state in globals, so it gets a child
// process, which is driven over its --control socket. Each probe is an event on its command line
// under a stand-in name. The command is started only once perf record's events are enabled.
#include "nee/record/sampler.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <optional>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "nee/arch/x86_64/enclave_abi.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/enclave_states.h"
#include "nee/bridge/record.h"
#include "nee/bridge/rewrite.h"
#include "nee/probe/enclave_events.hpp"
#include "nee/record/enclave_recording.hpp"
#include "nee/record/file_keeper.hpp"
#include "nee/record/perf_child.hpp"
#include "nee/record/probe_events.hpp"
#include "nee/target/threads.hpp"

namespace nee {
namespace {

constexpr uint64_t MEGABYTE = 1 << 20;
// perf's own default holds 60 stack dumps, which a probe delivers in under a millisecond.
constexpr uint64_t RING_FOR_PROBES_WITH_DUMPS = 64 * MEGABYTE;
constexpr uint64_t RING_FOR_PROBES_OR_DUMPS = 8 * MEGABYTE;
constexpr uint64_t RAM_PER_RING_BYTE = 8;
constexpr uint64_t KEEP_FILES_MS = 10;
constexpr uint64_t PREVIEW_MS = 10;

// The size of each CPU's ring in bytes; zero to leave it to perf.
uint64_t default_ring(bool probes, bool dumps)
{
	uint64_t budget = sysconf(_SC_PHYS_PAGES) * PAGE_BYTES / RAM_PER_RING_BYTE;
	uint64_t ring = probes && dumps ? RING_FOR_PROBES_WITH_DUMPS : RING_FOR_PROBES_OR_DUMPS;
	rlimit locked;

	if (!nee_may_lock_memory() && !getrlimit(RLIMIT_MEMLOCK, &locked))
		budget = std::min<uint64_t>(budget, locked.rlim_cur);
	while (ring * sysconf(_SC_NPROCESSORS_ONLN) > budget)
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
			record.add("--event", run.events[i].text);
			record.add("--filter", run.events[i].filter);
		}
	}
	if (stops_enclaves(run.target)) {
		record.extras.exit_registers = arch::ENCLAVE_EXIT_REGISTERS;
	} else if (auto states = enclave_state_event(run.target,
						     enclave_stack_bytes(sampling.call_graph))) {
		// perf adds its default only where there is no event at all.
		record.add("--event", run.events.empty() ? "cycles:P" : "");
		record.add_enclave_states(*states);
	}

	bool probes = record.probes > 0;
	bool dumps = record.extras.stack_bytes > NEE_STACK_TOP_BYTES;
	uint64_t ring = default_ring(probes, dumps);

	// No probe's sample is in BPF code, and perf's thread that follows that is slow to stop.
	if (probes && record.probes == run.events.size())
		record.arguments.emplace_back("--no-bpf-event");
	if (probes)
		record.arguments.emplace_back("--sample-identifier");
	// With "dwarf", perf would not have the kernel follow frame pointers beyond the dump.
	record.add("--call-graph", dumps ? "fp" : sampling.call_graph);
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

} // namespace

Result<Sampled> sample_session(Session &session, const SampledRun &run,
			       const SamplingOptions &sampling, const std::string &path)
{
	const uint64_t started = monotonic_ns();
	auto invocation = NEE_TRY(plan(session, run, sampling));
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return fail_errno("cannot start perf record");
	Fd control(ends[0]), remote(ends[1]);

	NEE_CHECK(invocation.probe_events.prepare());
	invocation.add("--output", path);
	invocation.add("--control", format("fd:%d,%d", remote.get(), remote.get()));
	PerfChild record =
		NEE_TRY(PerfChild::start(invocation.arguments, [&](int argc, const char **argv) {
			session.leave_in_child();
			invocation.probe_events.enter_recorder();
			return run_recorder(remote.get(), argc, argv, invocation.extras);
		}));

	remote.reset();
	const size_t new_threads = NEE_TRY(await_events(session, run.target, control, record));

	NEE_CHECK(invocation.probe_events.connect(record.pid()));

	bool pinged = false;

	// perf record ends by itself when the target does. If it fails, the run ends, and a
	// command runs on unmeasured.
	session.on_readable(control.get(), [&] {
		char answer[16];

		pinged = recv(control.get(), answer, sizeof(answer), 0) <= 0;
		if (!pinged)
			return;
		if (!record.wait())
			session.stop();
		session.forget(control.get());
	});
	FileKeeper keeper(session.log());

	session.every(KEEP_FILES_MS, [&] { keeper.keep_new_files(); });
	const Fd written = NEE_TRY(open_regular(path));
	FrameReaders readers;
	size_t records_followed = 0;

	// A ping makes perf record empty its rings, so that the next turn has fresh samples.
	session.every(PREVIEW_MS, [&] {
		while (records_followed < session.log().size())
			readers.follow(session.log()[records_followed++]);
		readers.preview(written.get());
		if (readers.active() && !std::exchange(pinged, true))
			send(control.get(), "ping\n", strlen("ping\n"), MSG_NOSIGNAL);
	});
	EnclaveRecording enclaves(session, run.target, run.events, sampling, sampling.output);
	Status ran = session.run();
	std::optional<PendingFile> stops = enclaves.finish();

	keeper.keep_new_files();
	session.forget(control.get());
	record.terminate();
	NEE_CHECK(record.wait());
	if (!ran)
		return ran.error();
	readers.preview(written.get(), true);

	std::vector<std::string> messages = record.messages();

	messages.insert(messages.end(), enclaves.warnings().begin(), enclaves.warnings().end());
	for (const std::string &warning : readers.warnings())
		messages.push_back(warning);
	if (new_threads)
		messages.push_back(format(
			"%zu of the target's threads started as the recording was set up, and may be missing from it",
			new_threads));
	return Sampled{probes_of(session, invocation.probe_events),
		       std::move(messages),
		       enclaves.notes(),
		       invocation.extras.enclave_states,
		       std::move(stops),
		       started,
		       std::move(readers)};
}

} // namespace nee
