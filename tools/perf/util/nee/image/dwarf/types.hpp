/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_TYPES_HPP
#define PERF_NEE_IMAGE_DWARF_TYPES_HPP

#include <elfutils/libdw.h>
#include <optional>
#include <string>
#include <vector>

#include "nee/arch/shape.hpp"

namespace nee {

// Of a parameter, or of a function's result; nothing for void.
std::optional<Shape> shape_of(Dwarf_Die typed);

// These follow abstract origins and specifications.
std::optional<Dwarf_Die> referenced_die(Dwarf_Die die, unsigned attribute);
std::optional<uint64_t> number_attribute(Dwarf_Die die, unsigned attribute);
bool flag_attribute(Dwarf_Die die, unsigned attribute);
std::string die_name(Dwarf_Die die);

std::vector<Dwarf_Die> children_of(Dwarf_Die die);
// Whether the die is from gcc, and not from a compiler built on LLVM, or another.
bool from_gcc(Dwarf_Die die);

} // namespace nee

#endif
