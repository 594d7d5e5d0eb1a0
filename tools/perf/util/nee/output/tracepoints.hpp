/* SPDX-License-Identifier: GPL-2.0 */
/* Decodes the raw record of a tracepoint with libtraceevent, for perf nee trace. */
#ifndef PERF_NEE_OUTPUT_TRACEPOINTS_HPP
#define PERF_NEE_OUTPUT_TRACEPOINTS_HPP

#include <string>
#include <vector>

#include "nee/base/json.hpp"
#include "nee/output/writer.hpp"

struct tep_event;

namespace nee {

// Loads the kernel's symbols if the tracepoint prints one. That is slow, so do it before the run.
void prepare_tracepoint(tep_event *event);

// A record as the tracepoint's own format prints it, safe for a terminal.
std::string tracepoint_text(const HitRow &row);

// Its fields, as members of the object that is open. Adds the names of strings that were cut.
void write_tracepoint_fields(Json &json, const HitRow &row, std::vector<std::string> &truncated);

} // namespace nee

#endif
