/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_FLOW_PROLOGUE_ENDS_HPP
#define PERF_NEE_IMAGE_FLOW_PROLOGUE_ENDS_HPP

#include <string_view>
#include <vector>

namespace nee {

// The offsets at which a debugger may break, when it is given the name of a function that sets up
// a frame pointer in `code`: just after that, and after the arguments have been saved.
std::vector<size_t> prologue_ends(std::string_view code);

} // namespace nee

#endif
