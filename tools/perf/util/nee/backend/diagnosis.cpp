// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/diagnosis.hpp"

#include <cerrno>
#include <fstream>
#include <sched.h>
#include <unistd.h>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"

namespace nee {

int sysctl_value(const char *name)
{
	int value = 0;

	std::ifstream(format("/proc/sys/kernel/%s", name)) >> value;
	return value;
}

std::optional<uint32_t> pmu_type(const char *name)
{
	const auto text = read_file(format("/sys/bus/event_source/devices/%s/type", name));
	return text ? parse_number(trim(*text)) : std::nullopt;
}

bool is_denial(int code)
{
	return code == EACCES || code == EPERM;
}

Diagnosis kernel_lacks(const char *what, const char *option)
{
	return {format("this kernel has no %s", what),
		format("boot a kernel built with %s", option)};
}

Diagnosis event_denied(int level)
{
	const int paranoid = sysctl_value("perf_event_paranoid");
	if (paranoid > level && geteuid())
		return {format("kernel.perf_event_paranoid is %d", paranoid),
			format("sudo sysctl kernel.perf_event_paranoid=%d", level)};
	return {"a seccomp filter, a security module or a user namespace denies it",
		"give the container CAP_PERFMON, or run outside it"};
}

perf_event_attr user_event(uint32_t type, uint64_t config)
{
	perf_event_attr attr = {};

	attr.size = sizeof(attr);
	attr.type = type;
	attr.config = config;
	attr.disabled = attr.exclude_kernel = attr.exclude_hv = 1;
	return attr;
}

Diagnosis try_event(const perf_event_attr &attr, int level, const Diagnosis &absent, pid_t pid)
{
	if (open_perf_event(attr, pid, pid < 0 ? sched_getcpu() : -1))
		return {};
	return is_denial(errno) ? event_denied(level) : absent;
}

Diagnosis try_cpu_clock(int level)
{
	perf_event_attr attr = user_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);

	attr.exclude_kernel = level != KERNEL_EVENTS_LEVEL;
	return try_event(attr, level, kernel_lacks("perf events", "CONFIG_PERF_EVENTS"),
			 level == SYSTEM_EVENTS_LEVEL ? -1 : 0);
}

} // namespace nee
