/* SPDX-License-Identifier: GPL-2.0 */
// Windows in the code of an ELF file.
#ifndef PERF_NEE_IMAGE_FLOW_FILE_WINDOWS_HPP
#define PERF_NEE_IMAGE_FLOW_FILE_WINDOWS_HPP

#include <memory>

#include "nee/image/elf.hpp"
#include "nee/image/flow/jump_window.hpp"

namespace nee {

// Who put the file in memory. A program's own loader may also handle its faults by their address.
enum class Loader {
	System,
	Program,
	ProgramWithoutHandlers,
	Enclave
};

// It reads nothing until it is asked. All the finders of one file share what they have learnt.
std::shared_ptr<const WindowFinder> windows_in_file(const std::shared_ptr<const ElfImage> &elf,
						    uint64_t bias, Loader loader);

} // namespace nee

#endif
