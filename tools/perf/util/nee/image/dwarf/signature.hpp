/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_SIGNATURE_HPP
#define PERF_NEE_IMAGE_DWARF_SIGNATURE_HPP

#include <vector>

#include "nee/image/dwarf/location.hpp"
#include "nee/image/dwarf/types.hpp"

namespace nee {

struct Parameter {
	Dwarf_Die die;
	Shape shape{};
	Result<Location> location;

	// Whether DWARF has it in a register other than the one where the convention puts it.
	bool contradicts(const Location &conventional) const;
};

// What DWARF says of a function's parameters.
struct Signature {
	std::vector<Parameter> parameters; // in the source's order
	std::vector<Parameter> results;	   // only Go lists them
	bool complete = true; // this copy of the function has all that its source declares
};

// `function` is the one at the site, or a copy of another that is inlined into it.
Signature signature_of(Dwarf_Die function, const DwarfSite &site);

std::vector<Shape> shapes_of(const std::vector<Parameter> &parameters);

} // namespace nee

#endif
