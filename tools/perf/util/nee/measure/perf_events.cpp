// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/perf_events.hpp"

#include <cerrno>

#include "nee/bridge/events.h"
#include "nee/measure/string_filter.hpp"
#include "nee/probe/event_spec.hpp"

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
		const auto on_strings = NEE_TRY(StringFilter::parse(filter, event->format));
		event->filter = on_strings ? on_strings->for_resident_hits() : filter;
		if (!filter.empty() && event->attr.type != PERF_TYPE_TRACEPOINT)
			return fail(
				"%s: --filter is for probes and tracepoints; give this event an -e of its own",
				event->name.c_str());
	}
	return events;
}

Result<std::shared_ptr<const StringFilter>> string_filter_of(const EventSpec &event)
{
	if (!event.probe && !event.enclave && !event.filter.empty()) {
		for (const TargetEventRef &own : NEE_TRY(parse_perf_events(event.text, {}))) {
			if (auto found = NEE_TRY(StringFilter::parse(event.filter, own->format)))
				return found;
		}
	}
	return std::shared_ptr<const StringFilter>();
}

bool perf_events_are_denied()
{
	return !open_perf_event(dummy_event(), 0) &&
	       (errno == EACCES || errno == EPERM || errno == ENOSYS);
}

} // namespace nee
