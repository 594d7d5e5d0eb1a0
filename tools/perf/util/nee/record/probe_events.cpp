// SPDX-License-Identifier: GPL-2.0
#include "nee/record/probe_events.hpp"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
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
namespace {

// How a perf.data starts.
struct FileStart {
	uint64_t magic, size, attr_size;
	uint64_t attrs_offset, attrs_size;
	uint64_t data_offset, data_size;
};

constexpr uint32_t FIRST_TYPE_FROM_PERF = 64;

} // namespace

void ProbeEvents::add(const std::string &event_name, SiteSet &sites)
{
	probes_.push_back({event_name, &sites});
}

Status ProbeEvents::prepare()
{
	if (empty())
		return {};
	opened_.reset(memfd_create("events", MFD_CLOEXEC));
	if (!opened_)
		return fail_errno("cannot start perf record");
	return {};
}

void ProbeEvents::enter_recorder() const
{
	if (opened_)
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
			probe.id = event.id;
		}
		probe.outlet = std::make_shared<SampleOutlet>(model, std::move(rings));
		NEE_CHECK(probe.sites->sample_hits(probe.outlet, nullptr));
	}
	return {};
}

// With --sample-identifier the id is first in a sample, and last in the kernel's other records.
void ProbeEvents::relabel(char *record, size_t size) const
{
	perf_event_header header;
	memcpy(&header, record, sizeof(header));
	if (header.type >= FIRST_TYPE_FROM_PERF)
		return;

	const auto replace = [&](size_t offset) {
		uint64_t id;
		memcpy(&id, record + offset, sizeof(id));
		for (const RecordedSites &probe : probes_) {
			if (probe.outlet->ids().count(id))
				memcpy(record + offset, &probe.id, sizeof(id));
		}
	};
	if (header.type == PERF_RECORD_SAMPLE || header.type == PERF_RECORD_LOST)
		replace(sizeof(header));
	if (header.type != PERF_RECORD_SAMPLE)
		replace(size - sizeof(uint64_t));
}

Status ProbeEvents::finish(const std::string &path) const
{
	if (std::none_of(probes_.begin(), probes_.end(), [](const RecordedSites &probe) {
		    return probe.outlet && !probe.outlet->ids().empty();
	    }))
		return {};

	const Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
	FileStart start;
	if (!file || read(file.get(), &start, sizeof(start)) != sizeof(start))
		return fail_errno("cannot read what perf record wrote");

	// A piece at a time, each of which ends where a record does.
	std::string piece(1 << 20, '\0');
	const uint64_t end = start.data_offset + start.data_size;
	for (uint64_t offset = start.data_offset, done; offset < end; offset += done) {
		const ssize_t size = pread(file.get(), piece.data(),
					   std::min<uint64_t>(piece.size(), end - offset), offset);
		perf_event_header header;
		for (done = 0; ssize_t(done + sizeof(header)) <= size; done += header.size) {
			memcpy(&header, &piece[done], sizeof(header));
			if (header.size < sizeof(header) || ssize_t(done + header.size) > size)
				break;
			relabel(&piece[done], header.size);
		}
		if (!done || pwrite(file.get(), piece.data(), done, offset) != ssize_t(done))
			return fail_errno("cannot finish what perf record wrote");
	}
	return {};
}

} // namespace nee
