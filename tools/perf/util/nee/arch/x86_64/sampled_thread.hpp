/* SPDX-License-Identifier: GPL-2.0 */
/* Without BPF, the tool works out a hit's values from the registers and stack in a sample. */
#ifndef PERF_NEE_ARCH_X86_64_SAMPLED_THREAD_HPP
#define PERF_NEE_ARCH_X86_64_SAMPLED_THREAD_HPP

#include <linux/perf_event.h>
#include <string>
#include <string_view>

#include "nee/expr/operand.hpp"

namespace nee {

// Makes an event's samples end with the registers and the top of the stack.
void sample_thread_state(perf_event_attr &attr);

// The struct lwfp_hit that the statements give, where `state` is that end of a sample.
// Memory that the sample lacks is unknown. Empty if a condition does not hold.
std::string evaluate_hit(const Expression &statements, uint64_t cookie, std::string_view state);

} // namespace nee

#endif
