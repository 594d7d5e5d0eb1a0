/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds where the functions that a name fits were inlined. DWARF gives one entry for each call
 * that was inlined, even if the compiler then duplicated it, as by unrolling a loop. gcc also
 * puts a row in the line table at each duplicate's entry, so those are used where they exist.
 */
#ifndef PERF_NEE_IMAGE_DWARF_INLINED_COPIES_HPP
#define PERF_NEE_IMAGE_DWARF_INLINED_COPIES_HPP

#include <map>
#include <string>
#include <vector>

#include "nee/image/name_pattern.hpp"
#include "nee/image/symbol_origin.hpp"

namespace nee {

constexpr size_t MAX_INLINED_COPIES = 4096;

// What a symbol, or a function in DWARF, stands for, and how well the name fits it.
struct FittingFunction {
	std::string name;
	SymbolOrigin origin;
	Fit fit{Fit::None};
};

struct InlinedCopy {
	FittingFunction function;
	uint64_t address;   // where it is entered, as linked
	const void *die;    // as InlinedDie in parameters.hpp
	std::string caller; // the symbol of the function whose code holds it
	bool stated;	    // the compiler gave that address; else it is only the copy's first byte
};

// `symbols` are the out-of-line functions that the name fits, by address. Copies of those are
// found under any name, and others if they fit at least as well as `least`. A copy that only goes
// on with a call which is counted already is left out. It gives up past MAX_INLINED_COPIES.
std::vector<InlinedCopy> find_inlined_copies(const DebugInfo &dwarf, const NamePattern &pattern,
					     const std::map<uint64_t, FittingFunction> &symbols,
					     Fit least);

} // namespace nee

#endif
