/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_GO_SIGNATURE_HPP
#define PERF_NEE_IMAGE_DWARF_GO_SIGNATURE_HPP

#include "nee/arch/x86_64/calling_convention.hpp"
#include "nee/image/dwarf/signature.hpp"
#include "nee/image/go_functions.hpp"

namespace nee {

// It is unknown for assembly, which may follow either of Go's, unless its symbol tells.
arch::Convention go_convention(const ElfImage &image, const GoFunction &function);

// Takes a signature with DWARF's locations at the function's entry. Gives the parameters their
// true places there, and the results theirs at a return instruction.
void place_go_signature(arch::Convention convention, const GoFunction &function,
			Signature &signature);

} // namespace nee

#endif
