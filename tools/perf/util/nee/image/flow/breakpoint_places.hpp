/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where a debugger puts a breakpoint for a function when it has no line table: after the prologue.
 * With one, it goes where uprobes do.
 */
#ifndef PERF_NEE_IMAGE_FLOW_BREAKPOINT_PLACES_HPP
#define PERF_NEE_IMAGE_FLOW_BREAKPOINT_PLACES_HPP

#include <string_view>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

// The offsets at which a debugger may break, when it is given the name of a function that sets up
// a frame pointer in `code`: just after that, and after the arguments have been saved.
std::vector<size_t> prologue_ends(std::string_view code);

// Those that a window for the site could cover, in order. Addresses are as linked.
std::vector<uint64_t> breakpoint_places_near(const ElfImage &elf, uint64_t site);

} // namespace nee

#endif
