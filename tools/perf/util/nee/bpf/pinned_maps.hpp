/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_PINNED_MAPS_HPP
#define PERF_NEE_BPF_PINNED_MAPS_HPP

#include <set>

#include "nee/base/result.hpp"

struct bpf_map;
struct bpf_object;

namespace nee {

// For an object that is about to be loaded. Each map that asks to be pinned becomes the one
// that is pinned under its name already, or else is private to this run. Nothing gets pinned.
// Returns the maps that were adopted.
Result<std::set<const bpf_map *>> adopt_pinned_maps(bpf_object *object);

} // namespace nee

#endif
