// SPDX-License-Identifier: GPL-2.0
#include "nee/record/profile/profile.hpp"

#include <algorithm>

namespace nee {

const char *name_of(CodeKind kind)
{
	constexpr const char *NAMES[CODE_KINDS] = {"enclave", "JIT", "interpreted", "image",
						   "native",  "BPF", "kernel",	    "unknown"};

	return NAMES[size_t(kind)];
}

std::vector<const ProfileFrame *> Profile::frames_of(uint32_t stack) const
{
	std::vector<const ProfileFrame *> path;

	for (; stack != NO_CALLER; stack = stacks[stack].caller)
		path.push_back(&frames[stacks[stack].frame]);
	std::reverse(path.begin(), path.end());
	return path;
}

std::string source_place(std::string_view file, unsigned line)
{
	return std::string(file) + (line && !file.empty() ? ":" + std::to_string(line) : "");
}

} // namespace nee
