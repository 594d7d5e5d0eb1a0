/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_TEXT_GRAPH_HPP
#define PERF_NEE_OUTPUT_TEXT_GRAPH_HPP

#include <string>

#include "nee/measure/call_graph.hpp"

namespace nee {

// The part of the text format that lays out nested calls, much as C would have them.
void write_call_line(std::string &out, const CallRow &row);
// What stands before any other hit among those calls.
void start_graph_line(std::string &out, const Hit &hit, size_t depth);

} // namespace nee

#endif
