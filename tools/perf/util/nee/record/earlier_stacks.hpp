/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_EARLIER_STACKS_HPP
#define PERF_NEE_RECORD_EARLIER_STACKS_HPP

#include <sys/types.h>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "nee/image/dwarf/unwind.hpp"

namespace nee {

// What a sample shows of one frame.
struct KnownFrame {
	uint64_t address;
	uint64_t sp = 0;     // zero unless the frame was unwound
	uint64_t digest = 0; // of the two above and all its bytes; zero unless the dump has them

	static std::vector<KnownFrame> of(const std::vector<Frame> &frames, const StackDump &dump);
};

// Completes a cut stack from the last whole stack of its thread, where both have one call that
// has not returned in between: the callers of that call cannot have changed.
//
// A call is taken to be the same if it is at the same instruction and the same place on the
// stack, its frame has the same bytes, and every caller that the cut stack has is the same too.
// A frame that has been seen with different callers proves nothing, and is passed over.
class EarlierStacks {
public:
	// Stacks are innermost first.
	void remember(pid_t tid, const std::vector<KnownFrame> &whole);
	// Returns whether it could.
	bool complete(pid_t tid, std::vector<KnownFrame> &cut);
	void forget(pid_t tid) { threads_.erase(tid); }

private:
	// Both are digests.
	struct Sighting {
		uint64_t frame;
		uint64_t callers;
	};

	std::vector<Sighting> sightings_; // a cache, indexed by the frame's digest
	std::unordered_set<uint64_t> ambiguous_;
	std::unordered_map<pid_t, std::vector<KnownFrame>> threads_;
};

} // namespace nee

#endif
