/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_OBJECT_MAPS_HPP
#define PERF_NEE_CMD_OBJECT_MAPS_HPP

#include <string>

#include "nee/output/writer.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// What the objects of --bpf hold now. It warns of maps that are full.
Result<std::string> object_map_lines(const Target &target, const StatWriter &writer);
// The same, to standard error.
Status print_object_maps(const Target &target, const StatWriter &writer = text_writer());

} // namespace nee

#endif
