/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_BPF_MAPS_HPP
#define PERF_NEE_OUTPUT_BPF_MAPS_HPP

#include "nee/bpf/maps.hpp"
#include "nee/output/counts.hpp"
#include "nee/output/writer.hpp"

namespace nee {

// For cmd/bpf_options.cpp, until record has moved to cmd/object_maps.hpp. Text, with no heading.
inline std::string map_lines(const MapContents &map, const CountFormat &)
{
	std::string lines;
	text_writer().write(lines, ObjectMaps{"", {map}});
	lines.pop_back();
	return lines.substr(lines.find("\n\n") + 2);
}

} // namespace nee

#endif
