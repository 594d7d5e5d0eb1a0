// SPDX-License-Identifier: GPL-2.0
#include "nee/record/enclave/enclave_recording.hpp"

#include <algorithm>
#include <cinttypes>
#include <linux/lwfp.h>
#include <sys/socket.h>

#include "nee/backend/router.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/events.h"
#include "nee/probe/tracker.hpp"

namespace nee {
namespace {

constexpr uint64_t DEFAULT_RATE = 1000;
constexpr uint64_t MAX_RATE = 10000;
constexpr uint64_t DEFAULT_DUMP_BYTES = 8 << 10; // perf's

uint64_t stack_bytes(std::string_view call_graph, uint64_t usual)
{
	if (call_graph.empty())
		return 0;
	const auto given = consume(call_graph, "dwarf,") ? parse_number(call_graph) : std::nullopt;

	return std::min<uint64_t>(given.value_or(usual), LWFP_MAX_ENCLAVE_STACK);
}

uint64_t rate_of(const SamplingOptions &sampling)
{
	return std::clamp<uint64_t>(parse_number(sampling.frequency).value_or(DEFAULT_RATE), 1,
				    MAX_RATE);
}

bool measures_time(const perf_event_attr &attr)
{
	if (attr.type == PERF_TYPE_SOFTWARE)
		return attr.config == PERF_COUNT_SW_CPU_CLOCK ||
		       attr.config == PERF_COUNT_SW_TASK_CLOCK;
	return attr.type == PERF_TYPE_HARDWARE &&
	       (attr.config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
}

bool samples_hardware(const Target &target, const std::vector<EventSpec> &events)
{
	const auto visit = [](void *found, const nee_event *event) {
		*static_cast<bool *>(found) |= stops_in_enclaves(*event->attr);
	};
	bool found = events.empty() && event_for_enclaves(target) != "cpu-clock";

	for (const EventSpec &event : events) {
		if (!event.probe)
			nee_parse_events(event.text.c_str(), visit, &found);
	}
	// Without a PMU, perf falls back to the clock.
	return found && pmu_type("cpu");
}

} // namespace

uint64_t enclave_stack_bytes(std::string_view call_graph)
{
	return stack_bytes(call_graph, 2 * DEFAULT_DUMP_BYTES);
}

bool stops_enclaves(const Target &target)
{
	if (target.system_wide || !machine_has_sgx())
		return false;
	const Result<std::unique_ptr<Router>> router = Router::open(target.backend);
	return !router || !(*router)->enclave_monitor();
}

EnclaveRecording::EnclaveRecording(Session &session, const Target &target,
				   std::vector<EventSpec> events, const SamplingOptions &sampling,
				   std::string output)
	: session_(session),
	  events_(std::move(events)), setup_{rate_of(sampling),
					     enclave_stack_bytes(sampling.call_graph),
					     stack_bytes(sampling.call_graph, DEFAULT_DUMP_BYTES),
					     -1},
	  output_(std::move(output))
{
	if (machine_has_sgx() && samples_hardware(target, events_))
		counters_ = EnclaveCounters::open(session, target);
	if (!stops_enclaves(target))
		return;
	follow_hosts();
	session.every(Tracker::POLL_MS, [this] { follow_hosts(); });
}

// A stop shows where a thread spends its time, so it serves only events that measure time.
// Returns whether there is one, and warns of the others.
bool EnclaveRecording::check_events()
{
	struct Survey {
		bool timed;
		std::vector<std::string> &warnings;
	} survey = {events_.empty(), warnings_};
	const auto visit = [](void *context, const nee_event *event) {
		Survey &found = *static_cast<Survey *>(context);

		if (measures_time(*event->attr))
			found.timed = true;
		else
			found.warnings.push_back(
				format("%s: only LWFP can follow it into an enclave; without, "
				       "sample cpu-clock or cycles",
				       event->name));
	};

	for (const EventSpec &event : events_) {
		if (!event.probe)
			nee_parse_events(event.text.c_str(), visit, &survey);
	}
	return survey.timed;
}

Status EnclaveRecording::start_stopper()
{
	file_.emplace(NEE_TRY(PendingFile::create(output_)));
	setup_.file = file_->fd();
	// A thread can have only one tracer.
	session_.stop_tracing();
	stopper_ = NEE_TRY(TracerProcess::start(
		"perf-nee-stop", [this](TracerLoop &loop) { run_stopper(setup_, loop); },
		setup_.file));
	return {};
}

void EnclaveRecording::follow_hosts()
{
	const std::vector<pid_t> before = std::exchange(hosts_, session_.debug_enclave_hosts());

	if (!hosts_.empty() && !std::exchange(enclave_seen_, true) && check_events())
		started_ = start_stopper();

	const auto tell = [&](const std::vector<pid_t> &these, const std::vector<pid_t> &but,
			      int sign) {
		for (const pid_t pid : these) {
			if (stopper_ && !std::binary_search(but.begin(), but.end(), pid))
				stopper_->socket().send(pid_t(sign * pid));
		}
	};
	tell(before, hosts_, -1);
	tell(hosts_, before, 1);
}

void EnclaveRecording::finish()
{
	StopperTotals totals = {};

	if (stopper_) {
		shutdown(stopper_->socket().fd(), SHUT_WR);
		if (stopper_->socket().receive(totals) <= 0)
			started_ = fail("perf-nee-stop has died");
		else if (*totals.trouble)
			started_ = Error{totals.trouble};
	}
	if (!started_)
		warnings_.push_back("an enclave was not sampled in full: " +
				    started_.error().message);
	if (const std::string doubt = counters_ ? counters_->doubt() : ""; !doubt.empty())
		warnings_.push_back("a hardware event may have missed much: " + doubt +
				    "; sample cpu-clock");
	if (totals.stops)
		notes_.push_back(format("enclaves: used ptrace, for %" PRIu64 " stops of %" PRIu64
					" us each",
					totals.stops, totals.held_ns / totals.stops / 1000));
}

} // namespace nee
