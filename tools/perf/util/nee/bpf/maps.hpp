/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_MAPS_HPP
#define PERF_NEE_BPF_MAPS_HPP

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nee/bpf/object.hpp"
#include "nee/bpf/typed_value.hpp"

namespace nee {

struct MapEntry {
	std::optional<TypedValue> key; // a global variable has none
	TypedValue value;
};

// A map, or a global variable.
struct MapContents {
	std::string name;
	std::vector<MapEntry> entries;
	bool full = false; // a hash map that takes no more keys
};

// The hash maps, arrays and writable variables of a loaded object. Hash maps of numbers
// have the greatest first, and long arrays lack the elements that are zero.
Result<std::vector<MapContents>> read_maps(const BpfObject &object);

// Visits each key once, with its value on each CPU, or its only one.
using EntryVisitor =
	std::function<void(std::string_view key, const std::vector<std::string_view> &values)>;
Status for_each_entry(int map, const EntryVisitor &visit);

} // namespace nee

#endif
