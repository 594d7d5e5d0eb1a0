// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/sample_outlet.hpp"

#include <sys/ioctl.h>

#include "nee/backend/event_opener.hpp"

namespace nee {

perf_event_attr SampleOutlet::sampling(perf_event_attr attr) const
{
	attr.size = sizeof(attr);
	attr.sample_period = model_.sample_period;
	attr.sample_type = model_.sample_type;
	attr.sample_id_all = model_.sample_id_all;
	attr.sample_regs_user = model_.sample_regs_user;
	attr.sample_stack_user = model_.sample_stack_user;
	attr.sample_max_stack = model_.sample_max_stack;
	attr.exclude_callchain_kernel = model_.exclude_callchain_kernel;
	attr.exclude_callchain_user = model_.exclude_callchain_user;
	attr.use_clockid = model_.use_clockid;
	attr.clockid = model_.clockid;
	attr.read_format = Reading::READ_FORMAT | (model_.read_format & PERF_FORMAT_LOST);
	return attr;
}

std::vector<int> SampleOutlet::cpus() const
{
	std::vector<int> cpus;
	for (const auto &[cpu, ring] : rings_)
		cpus.push_back(cpu);
	return cpus;
}

Status SampleOutlet::connect(const Fd &event, int cpu)
{
	uint64_t id;
	if (ioctl(event.get(), PERF_EVENT_IOC_ID, &id) ||
	    ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, rings_[cpu]))
		return fail_errno("cannot take samples on CPU %d", cpu);
	ids_.insert(id);
	return {};
}

} // namespace nee
