/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_PROFILE_LABELS_HPP
#define PERF_NEE_OUTPUT_PROFILE_LABELS_HPP

#include <cstdint>
#include <string>
#include <string_view>

#include "nee/record/profile/profile.hpp"

namespace nee {

// Without its return type, parameters and template arguments.
std::string bare_name(std::string_view name);
// For a narrow frame: also without outer namespaces, or the path of a package of Go or Java.
std::string short_name(std::string_view name);

// A time for a clock, and otherwise a count.
std::string amount_text(const ProfileEvent &event, uint64_t period);
// The same with a sign.
std::string difference_text(const ProfileEvent &event, int64_t difference);

} // namespace nee

#endif
