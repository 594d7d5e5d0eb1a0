/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's tracepoints, with each field as an expression that reads it from a record. */
#ifndef PERF_NEE_MEASURE_TRACEPOINT_HPP
#define PERF_NEE_MEASURE_TRACEPOINT_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/bpf/followed_tasks.hpp"
#include "nee/expr/operand.hpp"

struct tep_format_field;

namespace nee {

class Session;
struct Target;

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
// For programs on tracepoints, if the session has a process.
Result<FollowedTasks> follow_tasks(const Target &target, const Session &session);
// Whether it is an argument of a system call that points to a C string.
bool is_user_string(const tep_format_field &field);

} // namespace nee

#endif
