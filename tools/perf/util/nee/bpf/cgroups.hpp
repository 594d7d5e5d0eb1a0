/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_CGROUPS_HPP
#define PERF_NEE_BPF_CGROUPS_HPP

#include <string>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// Opens a cgroup v2, to attach programs to. `name` is its folder, or its path in the hierarchy
// as /proc/PID/cgroup shows it.
Result<Fd> open_cgroup(const std::string &name);
// The same for the cgroup that a process is in.
Result<Fd> open_cgroup_of(pid_t pid);

} // namespace nee

#endif
