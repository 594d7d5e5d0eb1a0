/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_PROFILE_CHANGE_TABLE_HPP
#define PERF_NEE_OUTPUT_PROFILE_CHANGE_TABLE_HPP

#include <string>

#include "nee/record/profile/comparison.hpp"

namespace nee {

// The `most` functions that grew most, and as many that shrank.
std::string changes_as_text(const EventChange &event, size_t most);
// A line for every function.
std::string changes_as_json(const EventChange &event);

} // namespace nee

#endif
