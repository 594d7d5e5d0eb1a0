/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_BPF_MAPS_HPP
#define PERF_NEE_OUTPUT_BPF_MAPS_HPP

#include <string>

#include "nee/bpf/maps.hpp"
#include "nee/output/counts.hpp"

namespace nee {

// JSON has a line for each entry. CSV has one for each number or string in it,
// in perf stat's columns, with MAP[KEY].MEMBER for the event.
std::string map_lines(const MapContents &map, const CountFormat &style);

} // namespace nee

#endif
