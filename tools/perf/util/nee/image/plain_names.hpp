/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_PLAIN_NAMES_HPP
#define PERF_NEE_IMAGE_PLAIN_NAMES_HPP

#include <string>
#include <string_view>
#include <vector>

namespace nee {

// Whether the symbol is in Rust's newer mangling, which perf does not know.
bool is_rust_v0(std::string_view symbol);
// The symbol itself, unless it is mangled. A name from Rust loses its hashes.
std::string demangle(std::string_view symbol);

// The names that a programmer would type for a symbol, the shortest last. A
// `generated` one is from a runtime, and the others are from a linker. There are
// none for a part that is not entered once a call, such as f.cold or a thunk.
std::vector<std::string> plain_names(std::string_view symbol, bool generated = false);

} // namespace nee

#endif
