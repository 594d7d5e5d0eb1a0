/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_BPF_PROBES_HPP
#define PERF_NEE_PROBE_BPF_PROBES_HPP

#include <vector>

#include "nee/probe/event_spec.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// The probes that the target's BPF programs name, each once.
Result<std::vector<EventSpec>> probes_of_programs(const Target &target);

// Puts those programs on the events that name the same probes, and adds an
// unlisted event at the end for each of the others.
Result<std::vector<EventSpec>> with_programs(const Target &target, std::vector<EventSpec> events);

// As emit_operands() for `shown`, after the values for the event's programs. Returns
// how many those are. One that the site lacks keeps its place, and is unknown.
Result<uint32_t> emit_values(const EventSpec &event, const Scope &scope, const Operands &fetched,
			     Operands &shown, Expression &program);

} // namespace nee

#endif
