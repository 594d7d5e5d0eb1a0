// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/sample_outlet.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

namespace nee {

SampleOutlet::SampleOutlet(const perf_event_attr &model, std::vector<Ring> rings)
	: rings_(std::move(rings))
{
	attr_.size = sizeof(attr_);
	attr_.sample_period = model.sample_period;
	attr_.sample_type = model.sample_type;
	attr_.sample_id_all = model.sample_id_all;
	attr_.sample_regs_user = model.sample_regs_user;
	attr_.sample_stack_user = model.sample_stack_user;
	attr_.sample_max_stack = model.sample_max_stack;
	attr_.exclude_callchain_kernel = model.exclude_callchain_kernel;
	attr_.exclude_callchain_user = model.exclude_callchain_user;
	attr_.use_clockid = model.use_clockid;
	attr_.clockid = model.clockid;
	attr_.read_format = model.read_format & PERF_FORMAT_LOST;
}

Status SampleOutlet::connect(const Fd &event, const Ring &ring)
{
	uint64_t id;
	if (ioctl(event.get(), PERF_EVENT_IOC_ID, &id) ||
	    ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.fd))
		return fail_errno("cannot take samples on CPU %d", ring.cpu);
	ids_.insert(id);
	return {};
}

void EventTotals::add(const std::vector<Fd> &events)
{
	for (const Fd &event : events) {
		EventTotals part;
		if (read(event.get(), &part, sizeof(part)) < 0)
			continue;
		count += part.count;
		lost += part.lost;
	}
}

} // namespace nee
