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

// The names that a programmer would type for a function of C, C++, Rust or Go. The last is the
// shortest that is fully qualified. The symbol has no compiler's suffix: see origin_of().
std::vector<std::string> plain_names(std::string_view symbol);

} // namespace nee

#endif
