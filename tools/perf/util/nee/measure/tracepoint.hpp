/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's tracepoints, with each field as an expression that reads it from a record. */
#ifndef PERF_NEE_MEASURE_TRACEPOINT_HPP
#define PERF_NEE_MEASURE_TRACEPOINT_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

struct Tracepoint {
	std::string name; // SYSTEM:EVENT
	uint64_t id = 0;
	Operands fields; // its numbers and strings, for emit_expression()
};

// One of perf's own events.
struct PerfEvent {
	std::string name;
	std::optional<Tracepoint> tracepoint;
};

// Parses an event list in perf's syntax, and expands its globs.
Result<std::vector<PerfEvent>> expand_perf_events(const std::string &text);
Result<Tracepoint> find_tracepoint(const std::string &name);

} // namespace nee

#endif
