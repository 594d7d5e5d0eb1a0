/* SPDX-License-Identifier: GPL-2.0 */
/* Without BPF, the tool works out a hit's values from a sample of the thread. */
#ifndef PERF_NEE_EXPR_INTERPRETER_HPP
#define PERF_NEE_EXPR_INTERPRETER_HPP

#include <linux/perf_event.h>
#include <string>
#include <string_view>

#include "nee/expr/operand.hpp"

namespace nee {

// Has the samples end with the registers and the top of the stack.
void sample_thread_state(perf_event_attr &attr);

// The struct lwfp_hit that the statements give, where `state` is that end of a sample.
// They must have no conditions. Memory that the sample lacks is unknown.
std::string evaluate_hit(const Expression &statements, uint64_t cookie, std::string_view state);

} // namespace nee

#endif
