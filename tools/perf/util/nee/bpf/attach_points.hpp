/* SPDX-License-Identifier: GPL-2.0 */
/* Where loaded programs are attached. The kernel keeps no such list, so each holder is asked. */
#ifndef PERF_NEE_BPF_ATTACH_POINTS_HPP
#define PERF_NEE_BPF_ATTACH_POINTS_HPP

#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace nee {

// By program id; each is a kind and then a place, such as "kprobe vfs_read".
using AttachPoints = std::map<uint32_t, std::set<std::string>>;

// Links, perf events, the interfaces of this namespace, cgroups, our probes and program arrays.
AttachPoints attach_points();
// Only the program arrays.
AttachPoints tail_call_points();

} // namespace nee

#endif
