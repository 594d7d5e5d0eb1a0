/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_PROFILE_THREAD_GROUPS_HPP
#define PERF_NEE_OUTPUT_PROFILE_THREAD_GROUPS_HPP

#include <string>
#include <vector>

#include "nee/record/profile/profile.hpp"

namespace nee {

// For each thread, the frames that stand beneath its stacks: its command and then, unless that
// is the same, its own name. Names that differ only in a number, as in a pool, become one:
// worker-1 and worker-2 are worker-*.
std::vector<std::vector<std::string>> thread_groups(const Profile &profile);

} // namespace nee

#endif
