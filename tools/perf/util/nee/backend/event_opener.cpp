// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/event_opener.hpp"

#include <cerrno>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nee/backend/sample_outlet.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr int ANY_CPU = -1;

// Gives up what the kernel may have objected to, as perf stat does. False if nothing is left.
bool relax(TargetEvent &event, int code)
{
	perf_event_attr &attr = event.attr;
	if (code == EACCES && event.optional && !attr.exclude_kernel && !attr.exclude_user) {
		attr.exclude_kernel = attr.exclude_hv = 1;
		event.name += ends_with(event.name, "/") ? "u" : ":u";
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

// An inherited event that samples must be bound to a CPU, and so must one for all threads.
std::vector<int> cpus_of(const TargetEvent &event, pid_t thread)
{
	if (event.outlet)
		return event.outlet->cpus();
	return thread == EventOpener::ALL_THREADS ? event.cpus : std::vector{ANY_CPU};
}

} // namespace

bool Reading::add(const std::vector<Fd> &events)
{
	for (const Fd &event : events) {
		Reading part;
		if (event && read(event.get(), &part, sizeof(part)) < 0)
			return false;
		*this = {value + part.value, enabled + part.enabled, running + part.running,
			 lost + part.lost};
	}
	return true;
}

Result<Reading> TargetEvent::read() const
{
	Reading total;
	if (!total.add(fds))
		return fail_errno("cannot read %s", name.c_str());
	return total;
}

perf_event_attr dummy_event()
{
	perf_event_attr attr = {};
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_DUMMY;
	attr.exclude_kernel = attr.exclude_hv = 1;
	return attr;
}

TargetEventRef EventOpener::add(std::string name, const perf_event_attr &attr,
				std::shared_ptr<SampleOutlet> outlet)
{
	return add(std::make_shared<TargetEvent>(
		TargetEvent{std::move(name), attr, std::move(outlet)}));
}

Status EventOpener::open_on(const std::vector<pid_t> &threads)
{
	for (const TargetEventRef &event : events_)
		event->fds.clear();
	for (const TargetEventRef &event : events_) {
		for (const pid_t thread : threads) {
			for (const int cpu : cpus_of(*event, thread)) {
				if (event->supported && !event->is_tool)
					NEE_CHECK(open_one(*event, thread, cpu));
			}
		}
	}
	return {};
}

// A running target's events are born enabled: a thread that inherits a disabled event just
// as it is being enabled can keep its copy disabled.
perf_event_attr EventOpener::attr_of(const TargetEvent &event) const
{
	perf_event_attr attr = event.attr;
	attr.size = sizeof(attr);
	attr.freq = 0;
	attr.sample_period = 0;
	attr.read_format = Reading::READ_FORMAT;
	attr.inherit = !scope_.system_wide;
	attr.inherit_thread = attr.inherit && !scope_.children;
	attr.disabled = attr.enable_on_exec = scope_.from_exec;
	return event.outlet ? event.outlet->sampling(attr) : attr;
}

Status EventOpener::open_one(TargetEvent &event, pid_t thread, int cpu) const
{
	const char *verb = event.outlet ? "trace" : "count";
	const bool grouped =
		event.leader && !event.outlet && event.fds.size() < event.leader->fds.size();
	const int group = grouped ? event.leader->fds[event.fds.size()].get() : -1;
	// A tracepoint must not count before it has its filter. One that samples writes
	// nothing until it is connected, which comes last.
	const bool enable_later = !event.filter.empty() && !scope_.from_exec && !event.outlet;

	Fd &fd = event.fds.emplace_back();
	do {
		perf_event_attr attr = attr_of(event);
		attr.disabled |= enable_later;
		fd = open_perf_event(attr, thread, cpu, group);
	} while (!fd && relax(event, errno));

	if (!fd && event.optional && means_unsupported(errno))
		event.supported = false;
	else if (!fd && (errno == EACCES || errno == EPERM))
		return fail("%s: permission denied; see kernel.perf_event_paranoid",
			    event.name.c_str());
	else if (!fd && errno != ESRCH)
		return fail_errno("cannot %s %s", verb, event.name.c_str());
	if (!fd)
		return {};

	if (!event.filter.empty() &&
	    ioctl(fd.get(), PERF_EVENT_IOC_SET_FILTER, event.filter.c_str()))
		return fail_errno("%s: bad filter '%s'", event.name.c_str(), event.filter.c_str());
	if (enable_later)
		ioctl(fd.get(), PERF_EVENT_IOC_ENABLE, 0);
	return event.outlet ? event.outlet->connect(fd, cpu) : Status();
}

void EventOpener::disable() const
{
	for (const TargetEventRef &event : events_) {
		for (const Fd &fd : event->fds)
			ioctl(fd.get(), PERF_EVENT_IOC_DISABLE, 0);
	}
}

} // namespace nee
