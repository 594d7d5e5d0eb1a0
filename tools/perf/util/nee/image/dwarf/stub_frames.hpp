/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_STUB_FRAMES_HPP
#define PERF_NEE_IMAGE_DWARF_STUB_FRAMES_HPP

#include <vector>

#include "nee/image/flow/exits.hpp"
#include "nee/image/flow/function_body.hpp"

namespace nee {

// V8's baseline code calls one of the runtime's stubs to build its frame, and jumps to
// another to take it down and return. Gives those jumps, or none for any other shape.
std::vector<Exit> exits_through_stubs(const FunctionBody &body);

} // namespace nee

#endif
