/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_CALLING_CONVENTION_HPP
#define PERF_NEE_IMAGE_DWARF_CALLING_CONVENTION_HPP

#include <optional>
#include <vector>

#include "nee/image/dwarf/location.hpp"
#include "nee/image/dwarf/types.hpp"

namespace nee {

enum class Convention : uint8_t {
	Unknown,
	SystemV,
	// It is unspecified. This is the part that rustc has never changed.
	Rust,
	// A function with an unmangled name, which may follow either.
	RustOrSystemV
};

// Where the arguments are at a function's first instruction. The list ends
// before the first whose place is not certain.
std::vector<Location> argument_locations(Convention convention, const std::optional<Shape> &result,
					 const std::vector<Shape> &parameters);

// Where a result is at a return instruction.
Result<Location> result_location(Convention convention, const Shape &result);

} // namespace nee

#endif
