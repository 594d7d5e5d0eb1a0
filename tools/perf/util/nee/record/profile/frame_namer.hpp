/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_PROFILE_FRAME_NAMER_HPP
#define PERF_NEE_RECORD_PROFILE_FRAME_NAMER_HPP

#include <set>
#include <unordered_map>

#include "nee/bridge/stacks.h"
#include "nee/image/source_frames.hpp"
#include "nee/record/profile/numbering.hpp"
#include "nee/record/profile/profile.hpp"

namespace nee {

// Turns the addresses that perf has named into the frames of a profile. It needs nothing but
// the recording and its stored code: the kind of code follows from the file that names an
// address, and a generated function's source from its name.
class FrameNamer {
public:
	// Indices of frames, outermost first: the function that holds the address, and then
	// those that are inlined there.
	const std::vector<uint32_t> &frames_at(const nee_stack_frame &address);
	// Gives the profile its functions and frames, and warns of missing files.
	void fill(Profile &profile) const;

private:
	struct Known {
		std::string symbol;
		std::vector<uint32_t> frames;
	};

	std::vector<uint32_t> describe(const nee_stack_frame &address);
	uint32_t generated_frame(std::string_view symbol, const SourceFrame &place);

	SourceFiles sources_;
	Numbering<ProfileFunction> functions_;
	Numbering<ProfileFrame> frames_;
	std::set<std::string> unnamed_files_; // in which some address has no symbol
	// By where perf keeps the file's name, and then by address.
	std::unordered_map<const void *, std::unordered_map<uint64_t, Known>> addresses_;
};

} // namespace nee

#endif
