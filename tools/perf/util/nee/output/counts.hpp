/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_COUNTS_HPP
#define PERF_NEE_OUTPUT_COUNTS_HPP

#include <string>

namespace nee {

// For cmd/bpf_options.cpp, until record has moved to cmd/object_maps.hpp.
struct CountFormat {
	std::string separator;
	bool json = false;
};

} // namespace nee

#endif
