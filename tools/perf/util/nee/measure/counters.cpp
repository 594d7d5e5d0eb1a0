// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/counters.hpp"

#include <cerrno>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nee/backend/stock_sites.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/events.h"
#include "nee/probe/enclave_events.hpp"
#include "nee/target/threads.hpp"

namespace nee {
namespace {

constexpr pid_t ALL_THREADS = -1;
constexpr int ANY_CPU = -1;

// Gives up what the kernel may have objected to, as perf stat does. False if nothing is left.
bool relax(Counter &counter, int code)
{
	perf_event_attr &attr = counter.attr;
	if (code == EACCES && !attr.exclude_kernel && !attr.exclude_user) {
		attr.exclude_kernel = attr.exclude_hv = 1;
		counter.name += ends_with(counter.name, "/") ? "u" : ":u";
		return true;
	}
	if (code == EINVAL && attr.exclude_guest) {
		attr.exclude_guest = 0;
		return true;
	}
	return false;
}

bool means_unsupported(int code)
{
	return code == ENOENT || code == EOPNOTSUPP || code == ENXIO || code == ENODEV;
}

} // namespace

Result<Counters> Counters::open(const Session &session, const Target &target,
				const std::vector<EventSpec> &events)
{
	Counters all;
	for (size_t index = 0; index < events.size(); index++) {
		const ProbeSet *set = session.probe_set(index);
		if (events[index].enclave) {
			all.add_enclave_event(*session.enclave_events(), events[index], index);
			continue;
		}
		if (!set) {
			NEE_CHECK(all.add_perf_events(events[index], index));
			continue;
		}
		Counter &counter = all.counters_.emplace_back();
		counter.name = events[index].text;
		counter.event = index;
		counter.leader = all.counters_.size() - 1;
		counter.is_probe = true;
		counter.attr = set->counting_event();
		counter.stock = set->stock();
	}

	// Copies of a disabled event that are made as it is enabled can stay disabled.
	for (Counter &counter : all.counters_) {
		perf_event_attr &attr = counter.attr;
		attr.size = sizeof(attr);
		attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
		attr.sample_period = 0;
		attr.inherit = !target.system_wide;
		attr.inherit_thread = attr.inherit && !target.inherit;
		attr.disabled = attr.enable_on_exec = target.launched();
	}

	if (target.pid)
		NEE_CHECK(attach_to_threads(
			session.pid(), [&](const auto &threads) { return all.open_on(threads); }));
	else
		NEE_CHECK(all.open_on({target.system_wide ? ALL_THREADS : session.pid()}));
	return all;
}

void Counters::add_enclave_event(EnclaveEvents &source, const EventSpec &event, size_t index)
{
	const std::vector<perf_event_attr> parts = source.counting_events(*event.enclave);
	Counter &counter = counters_.emplace_back();

	counter.name = event.text;
	counter.event = index;
	counter.leader = counters_.size() - 1;
	counter.is_probe = true;
	if (parts.empty())
		counter.evictions = &source;
	else
		counter.attr = parts.front();
	if (parts.size() > 1)
		counter.second_config = parts.back().config;
}

Status Counters::add_perf_events(const EventSpec &event, size_t index)
{
	const size_t first = counters_.size();
	const auto append = [](void *context, const nee_event *parsed) {
		auto &counters = *static_cast<std::vector<Counter> *>(context);
		Counter &counter = counters.emplace_back();
		counter.name = parsed->name;
		counter.unit = parsed->unit;
		counter.scale = parsed->scale;
		counter.leader = counters.size() - 1 - parsed->leader;
		counter.is_duration = parsed->is_tool && counter.name == "duration_time";
		counter.supported = !parsed->is_tool || counter.is_duration;
		counter.attr = *parsed->attr;
		counter.cpus.assign(parsed->cpus, parsed->cpus + parsed->nr_cpus);
	};
	if (const int error = nee_parse_events(event.text.c_str(), append, &counters_))
		return fail(
			error == -EACCES
				? "%s: tracepoints cannot be read from tracefs"
				: "%s: no such event; see perf list, or write elwfp:NAME for a probe",
			event.text.c_str());

	for (size_t at = first; at < counters_.size(); at++) {
		Counter &counter = counters_[at];
		counter.event = index;
		counter.filter = event.filter;
		if (!event.filter.empty() && counter.attr.type != PERF_TYPE_TRACEPOINT)
			return fail(
				"%s: --filter is for probes and tracepoints; give this event an -e of its own",
				counter.name.c_str());
	}
	return {};
}

Status Counters::open_on(const std::vector<pid_t> &threads)
{
	for (Counter &counter : counters_)
		counter.fds.clear();
	for (Counter &counter : counters_) {
		for (const pid_t thread : threads) {
			for (const int cpu :
			     thread == ALL_THREADS ? counter.cpus : std::vector{ANY_CPU}) {
				if (counter.supported && !counter.is_duration && !counter.evictions)
					NEE_CHECK(open_counter(counter, thread, cpu));
			}
			if (counter.second_config) {
				std::swap(counter.attr.config, *counter.second_config);
				NEE_CHECK(open_counter(counter, thread, ANY_CPU));
			}
		}
	}
	for (Counter &counter : counters_)
		counter.stock_before = counter.stock ? counter.stock->totals().count : 0;
	start_ = monotonic_ns();
	return {};
}

Status Counters::open_counter(Counter &counter, pid_t thread, int cpu)
{
	const std::vector<Fd> &leaders = counters_[counter.leader].fds;
	const int group =
		counter.fds.size() < leaders.size() ? leaders[counter.fds.size()].get() : -1;
	// A tracepoint must not count before it has its filter.
	const bool enable_later = !counter.filter.empty() && !counter.attr.disabled;
	Fd fd{};
	do {
		perf_event_attr attr = counter.attr;
		attr.disabled |= enable_later;
		fd = open_perf_event(attr, thread, cpu, group);
	} while (!fd && relax(counter, errno));

	if (!fd && !counter.is_probe && means_unsupported(errno))
		counter.supported = false;
	else if (!fd && errno == EACCES)
		return fail("%s: permission denied; see kernel.perf_event_paranoid",
			    counter.name.c_str());
	else if (!fd && errno != ESRCH)
		return fail_errno("cannot count %s", counter.name.c_str());

	if (fd && !counter.filter.empty() &&
	    ioctl(fd.get(), PERF_EVENT_IOC_SET_FILTER, counter.filter.c_str()))
		return fail_errno("%s: bad filter '%s'", counter.name.c_str(),
				  counter.filter.c_str());
	if (fd && enable_later)
		ioctl(fd.get(), PERF_EVENT_IOC_ENABLE, 0);
	counter.fds.push_back(std::move(fd));
	return {};
}

Result<std::vector<Reading>> Counters::read() const
{
	const uint64_t elapsed = elapsed_ns();
	std::vector<Reading> totals;
	for (const Counter &counter : counters_) {
		Reading &total = totals.emplace_back();
		if (counter.is_duration)
			total = {elapsed, elapsed, elapsed};
		if (counter.evictions)
			total = {counter.evictions->evictions(), elapsed, elapsed};
		if (counter.stock)
			total.value = counter.stock->totals().count - counter.stock_before;
		for (const Fd &fd : counter.fds) {
			Reading part;
			if (fd && ::read(fd.get(), &part, sizeof(part)) < 0)
				return fail_errno("cannot read %s", counter.name.c_str());
			total.value += part.value;
			total.enabled += part.enabled;
			total.running += part.running;
		}
		if (counter.second_config)
			total = {total.value, total.enabled / 2, total.running / 2};
	}
	return totals;
}

} // namespace nee
