/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_PROGRAM_LISTING_HPP
#define PERF_NEE_OUTPUT_PROGRAM_LISTING_HPP

#include <set>
#include <string>

#include "nee/hookcost/loaded_programs.hpp"

namespace nee {

// One BPF program, as perf nee list --bpf-prog shows it.
struct ProgramListing {
	const LoadedProgram &program;
	const std::set<std::string> &attach_points;

	std::string text() const;
	std::string json() const;
};

} // namespace nee

#endif
