/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_BPF_PROBES_H
#define PERF_NEE_PROBE_BPF_PROBES_H

#include <vector>

#include "nee/probe/backend.h"
#include "nee/probe/event_spec.h"
#include "nee/probe/target.h"

namespace nee {

// The probes that the target's BPF programs name, each once.
Result<std::vector<EventSpec>> probes_of_programs(const Target &target);

// Puts those programs on the events that name the same probes, and adds an
// unlisted event at the end for each of the others.
Result<std::vector<EventSpec>> with_programs(const Target &target, std::vector<EventSpec> events);

// Only LWFP's sets take programs.
Status attach_programs(const EventSpec &event, const ProbeSet &set);
uint64_t dropped_hits(const ProbeSet &set);

// As emit_operands() for `shown`, after the values for the event's programs. Returns
// how many those are. One that the site lacks keeps its place, and is unknown.
Result<uint32_t> emit_values(const EventSpec &event, const Scope &scope, const Operands &fetched,
			     Operands &shown, Expression &program);

} // namespace nee

#endif
