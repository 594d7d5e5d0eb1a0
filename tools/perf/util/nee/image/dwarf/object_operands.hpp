/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_OBJECT_OPERANDS_HPP
#define PERF_NEE_IMAGE_DWARF_OBJECT_OPERANDS_HPP

#include "nee/arch/location.hpp"
#include "nee/arch/shape.hpp"
#include "nee/base/result.hpp"

namespace nee {

// How an object is shown: as one value, member by member, or as raw bytes. An object that cannot
// be had keeps its operands, with the reason as their problem, so that a filter is told why.
Operands object_operands(const std::string &name, const Shape &shape,
			 const Result<Location> &location);

} // namespace nee

#endif
