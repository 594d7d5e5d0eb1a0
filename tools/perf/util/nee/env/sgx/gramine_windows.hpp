/* SPDX-License-Identifier: GPL-2.0 */
// Where a jump may stand in an enclave of Gramine's.
#ifndef PERF_NEE_ENV_SGX_GRAMINE_WINDOWS_HPP
#define PERF_NEE_ENV_SGX_GRAMINE_WINDOWS_HPP

#include "nee/env/process_code.hpp"
#include "nee/image/flow/jump_window.hpp"

namespace nee {

// What a jump in a program needs to know of the library OS that has loaded it.
struct LibraryOs {
	Range pal, image;
	// The image's one way to PalStreamWrite(), by which a fork sends memory to the child.
	uint64_t write_site = 0;
	std::shared_ptr<const WindowFinder> windows;
};

// For an ELF image in any enclave.
std::shared_ptr<const WindowFinder> windows_in_enclave(const ProcessCode &code,
						       const CodeUnit &image);

} // namespace nee

#endif
