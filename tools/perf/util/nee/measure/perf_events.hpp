/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_PERF_EVENTS_HPP
#define PERF_NEE_MEASURE_PERF_EVENTS_HPP

#include "nee/backend/event_opener.hpp"

namespace nee {

// The events that text in perf's syntax stands for.
Result<std::vector<TargetEventRef>> parse_perf_events(const std::string &text,
						      const std::string &filter);

// Whether perf_event_open() is closed to this user altogether, by a sysctl or by seccomp.
bool perf_events_are_denied();

} // namespace nee

#endif
