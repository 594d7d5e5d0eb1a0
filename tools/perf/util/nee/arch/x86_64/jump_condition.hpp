/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Conditions for a site's program that depend on the CPU: whether the jump at the site is about to
 * be taken, where it will land, and where the function will return to. They do not depend on where
 * the code is loaded. An empty one always holds.
 */
#ifndef PERF_NEE_ARCH_X86_64_JUMP_CONDITION_HPP
#define PERF_NEE_ARCH_X86_64_JUMP_CONDITION_HPP

#include <vector>

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/base/range.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// A jcc is about to be taken.
Expression jump_is_taken(const Step &branch);
// An indirect jump is about to land in none of the ranges.
Expression jump_lands_outside(const Step &jump, const std::vector<Range> &ranges);

// These are for a site at the linked address `site`, and take other linked addresses.

// The word at `slot`, which alone is an address in the process, points to `target`.
Expression slot_holds(uint64_t site, uint64_t slot, uint64_t target);
// Where the function has no frame: its return address is not `target`.
Expression does_not_return_to(uint64_t site, uint64_t target);

// What stands for the stack pointer in Go, which moves a stack to grow it: the goroutine, and
// the depth in its stack.
Expression position_in_goroutine();
// The goroutine of such a position; zero for a real stack pointer.
uint64_t goroutine_at(uint64_t position);

} // namespace nee

#endif
