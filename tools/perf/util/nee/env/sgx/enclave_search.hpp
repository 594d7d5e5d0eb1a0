/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_ENCLAVE_SEARCH_HPP
#define PERF_NEE_ENV_SGX_ENCLAVE_SEARCH_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/env/loaded_images.hpp"

// Finds ELF files in enclaves, where every eight bytes that are read cost an
// EDBGRD, and every page that is touched has to be in the EPC.

namespace nee {

using PatternRef = std::shared_ptr<ImagePattern>;

// Whether the image's code is in memory at that bias. A near miss is noted in the pattern.
bool is_loaded_at(const Process &process, ImagePattern &pattern, uint64_t bias,
		  std::vector<uint64_t> *breakpoints = nullptr);

// Calls `accept` with each bias that puts the image's anchor within `code`, until it returns true.
void search_enclave(const Process &process, const Range &code, const ImagePattern &pattern,
		    const std::function<bool(uint64_t bias)> &accept);

// A path that the process gave, from its own folder.
std::string whole_path(const Process &process, const std::string &path);
// Opens a path that the process gave, as the process would see it.
Result<PatternRef> open_named_image(const Process &process, const std::string &path);

// The ELF files that the process holds as data: mapped, open, or named in its arguments.
std::vector<PatternRef> images_at_hand(const Process &process);

} // namespace nee

#endif
