// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/perf_events.hpp"

#include <cerrno>

extern "C" {
#include <traceevent/event-parse.h>
}

#include "nee/bridge/events.h"
#include "nee/measure/tracepoint.hpp"

namespace nee {
namespace {

// Without ".ustring", the kernel's filter looks for a system call's string in its own memory,
// and so matches nothing.
std::string with_user_strings(std::string_view filter, tep_event *format)
{
	std::string result;
	while (!filter.empty()) {
		size_t size = 0;
		while (size < filter.size() &&
		       (isalnum(uint8_t(filter[size])) || filter[size] == '_'))
			size++;
		if (filter[0] == '"' || filter[0] == '\'')
			size = std::min(filter.find(filter[0], 1), filter.size()) + 1;
		const std::string word(filter.substr(0, std::max<size_t>(size, 1)));
		const tep_format_field *field = tep_find_field(format, word.c_str());

		filter.remove_prefix(word.size());
		result += word;
		if (field && is_user_string(*field) && filter.substr(0, 1) != ".")
			result += ".ustring";
	}
	return result;
}

} // namespace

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
		event->filter = event->format ? with_user_strings(filter, event->format) : filter;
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
