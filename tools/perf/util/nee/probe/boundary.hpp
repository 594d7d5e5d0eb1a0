/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_BOUNDARY_HPP
#define PERF_NEE_PROBE_BOUNDARY_HPP

#include "nee/env/process_code.hpp"

namespace nee {

// A breakpoint inside an instruction, or in data, would corrupt the program.

// Fails unless an instruction of the symbol is known to start at that offset.
Status check_offset(const Process &process, const CodeUnit &unit, const Symbol &symbol,
		    uint64_t offset);

// Fails if the symbols show that no instruction starts at the address.
Status check_address(const ProcessCode &code, uint64_t address);

} // namespace nee

#endif
