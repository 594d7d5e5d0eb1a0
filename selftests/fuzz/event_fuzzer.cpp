// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include "nee/probe/event_spec.hpp"

void nee::fuzz(std::string_view input)
{
	const Result<std::vector<EventSpec>> events = parse_event_list(input);
	if (!events)
		return check_error(events.error());

	assert(!events->empty());
	for (const EventSpec &event : *events) {
		// An event is shown by its text, which must mean the same when typed alone.
		const Result<std::vector<EventSpec>> alone = parse_event_list(event.text);
		assert(alone && alone->size() == 1 && alone->front().text == event.text);
		if (const auto &probe = event.probe) {
			assert(probe->name.empty() == probe->address.has_value());
			assert(!probe->at_return || !probe->offset);
		}
	}
}
