/* SPDX-License-Identifier: GPL-2.0 */
// A recording's samples, summed by event, thread and stack: what every export is made from.
// Stacks share their callers in a tree, so the size follows the distinct stacks and not the
// samples. The tables refer to each other by index.
#ifndef PERF_NEE_RECORD_PROFILE_PROFILE_HPP
#define PERF_NEE_RECORD_PROFILE_PROFILE_HPP

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "nee/record/profile/timeline.hpp"

namespace nee {

enum class CodeKind {
	Enclave,
	Jit,
	Interpreted,
	Image,
	Native,
	Bpf,
	Kernel,
	Unknown
};

constexpr size_t CODE_KINDS = size_t(CodeKind::Unknown) + 1;

const char *name_of(CodeKind kind);

// A function as the programmer wrote it: all its tiers, clones and inlined copies.
struct ProfileFunction {
	std::string name;
	std::string binary = {}; // empty for generated code
	// These tell apart generated functions of one name.
	std::string file = {};
	unsigned first_line = 0;
	bool anonymous = false; // so its name has its place already

	bool operator<(const ProfileFunction &other) const
	{
		return std::tie(name, binary, file, first_line) <
		       std::tie(other.name, other.binary, other.file, other.first_line);
	}
};

struct ProfileFrame {
	uint32_t function = 0;
	std::string file = {}; // of the source; empty if unknown
	unsigned line = 0;     // zero if unknown
	CodeKind kind{CodeKind::Unknown};
	bool inlined = false;

	bool operator<(const ProfileFrame &other) const
	{
		return std::tie(function, line, kind, inlined, file) <
		       std::tie(other.function, other.line, other.kind, other.inlined, other.file);
	}
};

constexpr uint32_t NO_CALLER = UINT32_MAX;

struct ProfileStack {
	uint32_t caller = NO_CALLER; // an earlier stack
	uint32_t frame = 0;	     // the innermost
};

// A thread that changes its name, as at exec, is another from then on.
struct ProfileThread {
	uint32_t pid = 0;
	uint32_t tid = 0;
	std::string command;
	std::string name;
};

struct Weight {
	uint64_t samples = 0;
	uint64_t period = 0; // the sum of theirs

	void operator+=(const Weight &more)
	{
		samples += more.samples;
		period += more.period;
	}
};

struct ProfileEvent {
	std::string name;
	bool is_clock = false; // its periods are in nanoseconds
	Weight total = {};
	std::map<std::pair<uint32_t, uint32_t>, Weight> weights = {}; // by thread and stack
};

struct Profile {
	std::string command_line; // that recorded it
	std::string host;
	// Nanoseconds by the recording's clock.
	uint64_t first_time = 0;
	uint64_t last_time = 0;
	uint64_t start_date = 0; // first_time since 1970; zero if unknown
	uint64_t lost = 0;	 // samples
	std::vector<std::string> warnings;

	std::vector<ProfileEvent> events; // only those that have samples
	std::vector<ProfileThread> threads;
	std::vector<ProfileFunction> functions;
	std::vector<ProfileFrame> frames;
	std::vector<ProfileStack> stacks;
	std::optional<Timeline> timeline; // if it was asked for

	// Outermost first.
	std::vector<const ProfileFrame *> frames_of(uint32_t stack) const;
};

// FILE:LINE, or as much as is known.
std::string source_place(std::string_view file, unsigned line);

} // namespace nee

#endif
