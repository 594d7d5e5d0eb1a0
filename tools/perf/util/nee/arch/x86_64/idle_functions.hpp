/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Functions that do nothing, on which the tool measures what a probe costs. A uprobe emulates
 * a few instructions. For any other it takes a second trap, to step over a copy.
 */
#ifndef PERF_NEE_ARCH_X86_64_IDLE_FUNCTIONS_HPP
#define PERF_NEE_ARCH_X86_64_IDLE_FUNCTIONS_HPP

#include <string_view>

namespace nee::arch {

// Whether uprobes emulate the instruction with which the code starts.
bool uprobes_emulate(std::string_view code);

// They are named for their first instruction.
void idle_emulated();
void idle_stepped();

} // namespace nee::arch

#endif
