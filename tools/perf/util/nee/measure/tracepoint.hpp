/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_TRACEPOINT_HPP
#define PERF_NEE_MEASURE_TRACEPOINT_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// One of the kernel's, as a BPF program sees it.
struct Tracepoint {
	std::string name; // SYSTEM:EVENT
	uint64_t id = 0;
	Operands fields; // its numbers and strings, for emit_expression()
};

struct PerfEvent {
	std::string name;
	std::optional<Tracepoint> tracepoint;
};

// The events that text in perf's syntax stands for.
Result<std::vector<PerfEvent>> expand_perf_events(const std::string &text);
Result<Tracepoint> find_tracepoint(const std::string &name);

} // namespace nee

#endif
