/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The parameters and results of functions, as operands. The members of a small struct are
 * operands of their own, such as "point.x". A function without DWARF has none.
 *
 * `function` and `address` are as in a process where the file is `bias` from where it was linked.
 */
#ifndef PERF_NEE_IMAGE_DWARF_PARAMETERS_HPP
#define PERF_NEE_IMAGE_DWARF_PARAMETERS_HPP

#include "nee/expr/operand.hpp"
#include "nee/image/elf.hpp"

namespace nee {

// The Dwarf_Die::addr of a DW_TAG_inlined_subroutine in ElfImage::debug_info().
using InlinedDie = const void *;

// At the instruction at `address`, before it runs.
Operands parameters_at(const ElfImage &elf, uint64_t bias, const Symbol &function,
		       uint64_t address);
// The same for an inlined copy. It has every parameter that the source declares, in that order.
Operands inlined_parameters_at(const ElfImage &elf, uint64_t bias, InlinedDie copy,
			       uint64_t address);
// "retval", at any of the function's return instructions.
Operands result_of(const ElfImage &elf, uint64_t bias, const Symbol &function);

// $argN, from 1: the Nth word that the function's calling convention passes as an integer. In a
// clone or an inlined copy it is the value that the original function would have had there, and
// may have a `problem`. `address` is the entry of a function, or else of `copy`. Without `elf`,
// the convention is C's. Fails if the convention is not known.
Result<Operand> numbered_argument(const ElfImage *elf, uint64_t bias, uint64_t address,
				  InlinedDie copy, uint64_t position);

} // namespace nee

#endif
