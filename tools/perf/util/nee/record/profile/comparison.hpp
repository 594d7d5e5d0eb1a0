/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_PROFILE_COMPARISON_HPP
#define PERF_NEE_RECORD_PROFILE_COMPARISON_HPP

#include <string>
#include <vector>

#include "nee/record/profile/profile.hpp"

namespace nee {

// The sum of an event's periods in two recordings.
struct Change {
	uint64_t before = 0;
	uint64_t after = 0;

	int64_t difference() const { return int64_t(after - before); }
};

struct FunctionChange {
	std::string name;
	std::string source; // the base name of a generated function's file, or empty
	CodeKind kind{CodeKind::Unknown};
	Change self = {};
	Change with_callees = {};
};

struct EventChange {
	const ProfileEvent *before = nullptr;
	const ProfileEvent *after = nullptr;
	double scale = 1;			    // by which the earlier periods were multiplied
	std::vector<FunctionChange> functions = {}; // by their own change, the largest growth first
};

// What a function is known by in both recordings. Binaries are renamed and lines move between
// versions, so neither counts; nor does the tier.
using FunctionKey = std::tuple<std::string, std::string, CodeKind>;
FunctionKey key_of(const Profile &profile, const ProfileFrame &frame);

// For each event that both have. With `normalize`, the earlier is scaled to the later's total.
std::vector<EventChange> compare(const Profile &before, const Profile &after, bool normalize);

} // namespace nee

#endif
