/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_PERF_EVENTS_HPP
#define PERF_NEE_MEASURE_PERF_EVENTS_HPP

#include "nee/backend/event_opener.hpp"

namespace nee {

class StringFilter;
struct EventSpec;

// The events that text in perf's syntax stands for. With a StringFilter, they lack its late hits.
Result<std::vector<TargetEventRef>> parse_perf_events(const std::string &text,
						      const std::string &filter);
// Null unless the event is a tracepoint whose filter compares a system call's string.
Result<std::shared_ptr<const StringFilter>> string_filter_of(const EventSpec &event);

// Whether perf_event_open() is closed to this user altogether, by a sysctl or by seccomp.
bool perf_events_are_denied();

} // namespace nee

#endif
