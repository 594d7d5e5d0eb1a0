/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_JUMP_CONDITION_HPP
#define PERF_NEE_ARCH_X86_64_JUMP_CONDITION_HPP

#include <vector>

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/expr/operand.hpp"
#include "nee/image/elf.hpp"

namespace nee {

// These are for a site at the jump, wherever its code is loaded. Empty means always.

// A jcc is about to be taken.
Expression jump_is_taken(const Step &branch);
// An indirect jump is about to land in none of the ranges.
Expression jump_lands_outside(const Step &jump, const std::vector<Range> &ranges);

} // namespace nee

#endif
