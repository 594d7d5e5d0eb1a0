/* SPDX-License-Identifier: GPL-2.0 */
// Reads a recording into a Profile. perf's own code names each address; inlined functions and
// lines are added from DWARF, in this process.
#ifndef PERF_NEE_RECORD_PROFILE_STACK_READER_HPP
#define PERF_NEE_RECORD_PROFILE_STACK_READER_HPP

#include <string>

#include "nee/base/progress.hpp"
#include "nee/base/result.hpp"
#include "nee/record/profile/profile.hpp"

namespace nee {

struct ProfileRequest {
	std::string event = {}; // the only one wanted, with or without its modifiers; or empty
	bool timeline = false;
};

Result<Profile> read_profile(const std::string &recording, const ProfileRequest &request,
			     Progress &progress);

// Whether the file starts as any perf.data does.
bool is_recording(const std::string &path);

} // namespace nee

#endif
