// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/breakpoint/debug_registers.hpp"

#include <cerrno>
#include <functional>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "nee/target/threads.hpp"

namespace nee {
namespace {

using Ring = SampleOutlet::Ring;

constexpr Ring ANY_CPU = {-1, -1};

Error refused()
{
	const int code = errno;
	switch (code) {
	case ENOSPC:
		return {"a thread has only four debug registers, and none is free", code};
	case EACCES:
	case EPERM:
		return {"permission to use debug registers was denied (see kernel.perf_event_paranoid)",
			code};
	case ENOENT:
		return {"this kernel has no breakpoint events", code};
	default:
		return fail_errno("the kernel refused a debug register");
	}
}

Result<std::vector<Fd>> open_all(pid_t pid, uint64_t address, perf_event_attr attr,
				 const std::vector<Ring> &rings,
				 const std::function<Status(const Fd &, const Ring &)> &prepare)
{
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_BREAKPOINT;
	attr.bp_type = HW_BREAKPOINT_X;
	attr.bp_addr = address;
	attr.bp_len = sizeof(long);
	attr.exclude_kernel = attr.exclude_hv = 1;
	// A child gets events of its own, since its code goes its own way.
	attr.inherit = attr.inherit_thread = attr.remove_on_exec = 1;

	std::vector<Fd> events;
	NEE_CHECK(attach_to_threads(pid, [&](const std::vector<pid_t> &threads) -> Status {
		events.clear();
		for (const pid_t thread : threads) {
			for (const Ring &ring : rings) {
				Fd event = open_perf_event(attr, thread, ring.cpu);
				if (!event && errno == ESRCH)
					break;
				if (!event)
					return refused();
				NEE_CHECK(prepare(event, ring));
				events.push_back(std::move(event));
			}
		}
		return {};
	}));
	return events;
}

} // namespace

Result<std::vector<Fd>> count_at(pid_t pid, uint64_t address)
{
	return open_all(pid, address, {}, {ANY_CPU},
			[](const Fd &, const Ring &) { return Status(); });
}

Result<std::vector<Fd>> sample_at(pid_t pid, uint64_t address, SampleOutlet &outlet)
{
	return open_all(
		pid, address, outlet.attr(), outlet.rings(),
		[&](const Fd &event, const Ring &ring) { return outlet.connect(event, ring); });
}

Result<std::vector<Fd>> run_at(pid_t pid, uint64_t address, const Fd &program)
{
	perf_event_attr attr = {};
	attr.sample_period = 1;
	return open_all(pid, address, attr, {ANY_CPU},
			[&](const Fd &event, const Ring &) -> Status {
				if (ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program.get()))
					return fail_errno("cannot attach BPF to a debug register");
				return {};
			});
}

} // namespace nee
