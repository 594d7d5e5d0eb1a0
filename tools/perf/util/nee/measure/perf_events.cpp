// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/perf_events.hpp"

#include <cerrno>

#include "nee/bridge/events.h"

namespace nee {

Result<std::vector<TargetEventRef>> parse_perf_events(const std::string &text,
						      const std::string &filter)
{
	std::vector<TargetEventRef> events;
	const auto append = [](void *context, const nee_event *parsed) {
		auto &all = *static_cast<std::vector<TargetEventRef> *>(context);
		auto event =
			std::make_shared<TargetEvent>(TargetEvent{parsed->name, *parsed->attr});
		event->unit = parsed->unit;
		event->scale = parsed->scale;
		event->format = parsed->format;
		event->leader = parsed->leader ? all[all.size() - parsed->leader].get() : nullptr;
		event->cpus.assign(parsed->cpus, parsed->cpus + parsed->nr_cpus);
		event->is_tool = parsed->is_tool;
		all.push_back(std::move(event));
	};
	if (const int error = nee_parse_events(text.c_str(), append, &events))
		return fail(
			error == -EACCES
				? "%s: tracepoints cannot be read from tracefs"
				: "%s: no such event; see perf list, or write elwfp:NAME for a probe",
			text.c_str());

	for (const TargetEventRef &event : events) {
		event->filter = filter;
		if (!filter.empty() && event->attr.type != PERF_TYPE_TRACEPOINT)
			return fail(
				"%s: --filter is for probes and tracepoints; give this event an -e of its own",
				event->name.c_str());
	}
	return events;
}

bool perf_events_are_denied()
{
	return !open_perf_event(dummy_event(), 0) &&
	       (errno == EACCES || errno == EPERM || errno == ENOSYS);
}

} // namespace nee
