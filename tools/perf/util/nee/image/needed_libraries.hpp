/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_NEEDED_LIBRARIES_HPP
#define PERF_NEE_IMAGE_NEEDED_LIBRARIES_HPP

#include <string>
#include <vector>

#include "nee/base/system.hpp"

namespace nee {

// What a program asks of the dynamic linker.
struct NeededLibraries {
	std::vector<std::string> names;
	std::string rpath;   // folders, searched before LD_LIBRARY_PATH...
	std::string runpath; // ...and after it
};

// Reads only the dynamic section, so it is cheap for a file of any size.
NeededLibraries needed_libraries(const Fd &program);

} // namespace nee

#endif
