/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_PLAIN_NAMES_HPP
#define PERF_NEE_IMAGE_PLAIN_NAMES_HPP

#include <string>
#include <string_view>
#include <vector>

namespace nee {

// The symbol itself, unless it is mangled.
std::string demangle(std::string_view symbol);

// The names that a programmer would type for a symbol, the shortest last. A
// `generated` one is from a runtime, and the others are from a linker. There are
// none for a part that is not entered once a call, such as f.cold or a thunk.
std::vector<std::string> plain_names(std::string_view symbol, bool generated);

} // namespace nee

#endif
