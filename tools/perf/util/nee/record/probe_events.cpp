// SPDX-License-Identifier: GPL-2.0
#include "nee/record/probe_events.hpp"

#include <map>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nee/bridge/opened_events.h"

// perf builds with a short list of system calls that hides the C library's.
#ifndef __NR_pidfd_getfd
#define __NR_pidfd_getfd 438
#endif

namespace nee {

void ProbeEvents::add(const std::string &event_name, SiteSet &sites)
{
	probes_.push_back({event_name, &sites});
}

Status ProbeEvents::prepare()
{
	opened_.reset(memfd_create("events", MFD_CLOEXEC));
	if (!opened_)
		return fail_errno("cannot start perf record");
	return {};
}

void ProbeEvents::enter_recorder() const
{
	nee_list_opened_events(opened_.get());
}

Status ProbeEvents::connect(pid_t recorder)
{
	// It has ended already if the target has.
	if (empty() || !recorder)
		return {};
	const Fd process = open_pidfd(recorder);
	std::map<int, int> ring_of_cpu; // all events on a CPU share one

	for (RecordedSites &probe : probes_) {
		SampleOutlet::Rings rings;
		perf_event_attr model = {};
		nee_opened_event event;

		lseek(opened_.get(), 0, SEEK_SET);
		while (read(opened_.get(), &event, sizeof(event)) == sizeof(event)) {
			if (probe.name != event.name)
				continue;
			if (!ring_of_cpu.count(event.cpu)) {
				rings_.emplace_back(
					syscall(__NR_pidfd_getfd, process.get(), event.fd, 0));
				if (!rings_.back())
					return fail_errno("cannot reach the rings of perf record");
				ring_of_cpu[event.cpu] = rings_.back().get();
			}
			rings[event.cpu] = ring_of_cpu[event.cpu];
			model = event.attr;
		}
		probe.outlet = std::make_shared<SampleOutlet>(model, std::move(rings));
		NEE_CHECK(probe.sites->sample_hits(probe.outlet, nullptr));
	}
	return {};
}

std::vector<std::string> ProbeEvents::event_names() const
{
	std::vector<std::string> names;
	nee_opened_event event;

	lseek(opened_.get(), 0, SEEK_SET);
	for (int last = -1; read(opened_.get(), &event, sizeof(event)) == sizeof(event);) {
		if (std::exchange(last, event.index) != event.index)
			names.emplace_back(event.name);
	}
	return names;
}

std::vector<uint64_t> ProbeEvents::ids_of(const std::string &event_name) const
{
	for (const RecordedSites &probe : probes_) {
		if (probe.name == event_name && probe.outlet)
			return {probe.outlet->ids().begin(), probe.outlet->ids().end()};
	}
	return {};
}

} // namespace nee
