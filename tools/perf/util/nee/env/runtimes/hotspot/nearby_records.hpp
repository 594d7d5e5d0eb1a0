/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Without -XX:+DebugNonSafepoints, HotSpot records the inlined scopes only of calls and safepoints.
 * A check that can fail has them too, since it branches to a call of the JVM. Of any other
 * instruction nothing is recorded.
 *
 * So an instruction is given only the scopes that are shared by the last record on each path to it
 * and the first on each path from it. Its neighbours in memory say nothing, since the compiler
 * puts loops and rare paths in an order of its own.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_NEARBY_RECORDS_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_NEARBY_RECORDS_HPP

#include <functional>
#include <map>

#include "nee/env/runtimes/hotspot/compiled_frames.hpp"

namespace nee {

// The control flow of a compiled method.
class NearbyRecords {
public:
	// `code` is from frames.body() on. HotSpot writes over what comes before that.
	NearbyRecords(const CompiledFrames &frames, std::string_view code);

	// For the instruction that holds the address, innermost first; empty if no record is near.
	// The innermost has the bytecode index of the nearest record.
	std::vector<JavaScope> scopes_at(const CompiledFrames &frames, uint64_t address) const;

private:
	using Index = uint32_t; // of an instruction
	static constexpr Index NONE = UINT32_MAX;

	struct Instruction {
		uint32_t offset;
		uint32_t record = 0; // the offset at which its record ends; zero if it has none
		Index target = NONE;
		Index loop = NONE; // the head of the innermost that holds it
		bool falls_through = false;
		bool is_padding = false;
		bool is_check = false;
		bool is_poll = false;
	};

	struct Loop {
		Index outer = NONE;
		std::vector<uint32_t> polls = {}; // the records of those that are in no inner loop
	};

	void decode(const CompiledFrames &frames, std::string_view code);
	Index instruction_holding(uint64_t offset) const;
	void successors(Index index, std::vector<Index> &found) const;
	void predecessors(Index index, std::vector<Index> &found) const;
	void find_loops();
	void fill_loop(Index head, std::vector<Index> pending,
		       const std::function<bool(Index)> &may_hold);
	bool is_in_loop(Index index, Index head) const;
	std::vector<uint32_t> first_records(Index start, bool forwards, Index loop) const;

	std::vector<Instruction> instructions_;
	std::vector<std::pair<Index, Index>> branches_; // target and source, sorted
	std::map<Index, Loop> loops_;			// by head
};

} // namespace nee

#endif
