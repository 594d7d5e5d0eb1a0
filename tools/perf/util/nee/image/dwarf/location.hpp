/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_LOCATION_HPP
#define PERF_NEE_IMAGE_DWARF_LOCATION_HPP

#include <elfutils/libdw.h>

#include "nee/arch/location.hpp"
#include "nee/base/result.hpp"

namespace nee {

// An instruction of a function that has DWARF.
struct DwarfSite {
	Dwarf_Die function;
	uint64_t address; // as linked
	uint64_t bias;
	bool at_entry;
	Dwarf_CFI *frames; // may be null
	bool starts_copy;  // a copy of another function that is inlined into it is entered here
};

// Where DWARF says that a parameter is. Fails if that is not yet true at the site.
Result<Location> described_location(Dwarf_Die parameter, const DwarfSite &site);

} // namespace nee

#endif
