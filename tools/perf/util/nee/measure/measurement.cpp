// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/measurement.hpp"

#include <algorithm>

#include "nee/backend/router.hpp"
#include "nee/measure/counts.hpp"
#include "nee/measure/enclave_tallies.hpp"
#include "nee/measure/hit_tallies.hpp"
#include "nee/measure/kernel_tallies.hpp"

namespace nee {

bool Breakdown::has_symbol() const
{
	return std::any_of(key.begin(), key.end(), is_symbol_key);
}

// Keys are best tallied in the kernel, which loses no hit at any rate. The tool does it where
// a probe's calls must be paired or its sites told apart, or where they cannot run a BPF program.
Result<StatPlan> StatPlan::make(const Target &target, std::vector<EventSpec> events,
				const Breakdown &breakdown)
{
	StatPlan plan;
	if (breakdown.key.empty() && !breakdown.latency) {
		plan.measurements.push_back(measure_counts(CountProbes::Yes));
		plan.events = std::move(events);
		return plan;
	}

	const bool probes = std::any_of(events.begin(), events.end(),
					[](const EventSpec &event) { return event.probe; });
	const auto router = probes ? NEE_TRY(Router::open(target.backend)) : nullptr;
	const bool in_tool =
		probes && (breakdown.latency || breakdown.has_symbol() || !router->runs_programs());
	auto kernel = std::make_unique<KernelTallies>(breakdown);
	auto enclave_calls = tally_enclave_calls(events, breakdown);
	std::vector<EventSpec>
		tallied; // the probes; all else that the session gets is only counted
	for (EventSpec &event : events) {
		if (event.enclave)
			plan.events.push_back(event);
		else if (!event.probe)
			NEE_CHECK(kernel->add_perf_events(event, plan.events));
		else if (!in_tool)
			NEE_CHECK(kernel->add_probe(event));
		event.tallied = true;
		if (event.probe)
			tallied.push_back(std::move(event));
	}
	if (breakdown.latency && !probes && !enclave_calls && !kernel->times_any())
		return fail(
			"--latency needs a function or a system call, as in -e syscalls:sys_enter_read");
	if (!probes && !enclave_calls && kernel->empty())
		return fail("--by needs a probe or a tracepoint; give one with -e");

	if (in_tool)
		plan.measurements.push_back(NEE_TRY(tally_hits(tallied, breakdown)));
	if (!kernel->empty()) {
		NEE_CHECK(kernel->load(tallied));
		plan.measurements.push_back(std::move(kernel));
	}
	if (enclave_calls)
		plan.measurements.push_back(std::move(enclave_calls));
	plan.measurements.push_back(measure_counts(CountProbes::No));
	plan.events.insert(plan.events.end(), tallied.begin(), tallied.end());
	return plan;
}

std::vector<const Event *> probes_of(const Session &session)
{
	std::vector<const Event *> probes;
	for (const Event &event : session.events()) {
		if (event.spec().probe)
			probes.push_back(&event);
	}
	return probes;
}

void add_probe_state(CountRow &row, const Event &probe)
{
	// A probe that is armed and was never hit has a count: zero.
	if (!probe.check())
		row.state = CountRow::State::NotCounted;
	row.mark_inexact(probe.take_marks().whole);
}

} // namespace nee
