/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A compiler or a linker can fold identical functions into one, and no probe can then tell their
 * calls apart. Aliases also share an address, but are one function. DWARF tells which is which,
 * since each function that was written has a definition there, and an alias has none. Without
 * DWARF it is judged by the names, and by whether the tools that built the file can fold.
 */
#ifndef PERF_NEE_IMAGE_FOLDED_CODE_HPP
#define PERF_NEE_IMAGE_FOLDED_CODE_HPP

#include <functional>
#include <map>
#include <string>

#include "nee/image/dwarf/inlined_copies.hpp"

namespace nee {

// For each of the functions, by address, that shares its code with one for which `is_wanted`
// is false: the symbol of that other one.
std::map<uint64_t, std::string>
find_folded(const ElfImage &elf, const std::map<uint64_t, FittingFunction> &functions,
	    const std::function<bool(std::string_view symbol)> &is_wanted);

} // namespace nee

#endif
