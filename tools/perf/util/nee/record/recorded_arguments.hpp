/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_RECORDED_ARGUMENTS_HPP
#define PERF_NEE_RECORD_RECORDED_ARGUMENTS_HPP

#include <string>
#include <string_view>
#include <vector>

#include "nee/base/json.hpp"
#include "nee/probe/hit_layout.hpp"

namespace nee {

// Turns the kernel's hits, which mean nothing without their layouts, into the raw
// data that bridge/arguments.h describes.
class RecordedArguments {
public:
	// The result lasts until the next call.
	std::string_view convert(const HitLayouts &layouts, std::string_view hit);
	std::vector<std::string> warnings() const;

private:
	void write_members(Json &json);

	DecodedHit decoded_;
	std::string text_;
	uint64_t malformed_ = 0;
	uint64_t cut_short_ = 0;
};

} // namespace nee

#endif
