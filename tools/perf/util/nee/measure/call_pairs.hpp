/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Times calls by matching each exit to its entry. A call is identified by its process and its
 * stack pointer, which is the same at both ends and which no other live call has. So a call can be
 * suspended and go on in another thread, and one that an exception left is never paired wrongly.
 */
#ifndef PERF_NEE_MEASURE_CALL_PAIRS_HPP
#define PERF_NEE_MEASURE_CALL_PAIRS_HPP

#include <map>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "nee/base/histogram.hpp"
#include "nee/measure/probe_time.hpp"
#include "nee/probe/locators/locator.hpp"

namespace nee {

// A hit at either end of a call.
struct CallHit {
	pid_t pid = 0;
	pid_t tid = 0;
	uint64_t time = 0;
	uint64_t function = 0; // its address
	uint64_t stack_pointer = 0;
	SiteRole role;
	bool chosen = true; // an entry that passed the filter
	size_t group = 0;   // any number; a call is tallied under the group of its entry
	HitTolls tolls = {};
};

struct CallTally {
	uint64_t tail_calls = 0; // of those that were timed
	uint64_t abandoned = 0;	 // left by no exit, as by longjmp or an exception
	uint64_t unfinished = 0; // not seen to end, for all we know still running
	uint64_t unmatched = 0;	 // exits whose entry was not seen; in the group of the exit
	Histogram durations;	 // of the calls that were timed
	ProbeTime taken_off;	 // those durations
	double unseen_ns = 0;	 // the most that they may include of other probes' cost
};

class CallPairs {
public:
	static constexpr size_t MAX_OPEN_CALLS = 1 << 18;

	// Past the limit, the older half of the open calls are given up.
	explicit CallPairs(size_t limit = MAX_OPEN_CALLS) : limit_(limit) {}

	// Hits come in time order. Returns the duration of the call that this one ends.
	std::optional<uint64_t> add(const CallHit &hit);
	void end_thread(pid_t tid);
	// At the end, and once hits have been lost: no open call can be trusted to match.
	void give_up();

	// By group, since they were last taken.
	std::map<size_t, CallTally> take_tallies() { return std::exchange(tallies_, {}); }

private:
	using Key = std::pair<pid_t, uint64_t>; // the process and the stack pointer

	struct Call {
		uint64_t function;
		uint64_t time;
		bool chosen;
		size_t group;
		pid_t tid;
		ProbeTime spent;     // by its thread, at its entry
		bool passed = false; // its thread has been further up the stack, or has ended
		bool looping =
			false; // it has jumped to an entry, so the next hit there is no new call
	};
	using Calls = std::map<Key, Call>;

	Calls::iterator call_of(const CallHit &hit);
	void enter(const CallHit &hit);
	void loop(const CallHit &hit);
	std::optional<uint64_t> leave(const CallHit &hit);
	void pass(pid_t tid, uint64_t stack_pointer);
	Calls::iterator drop(Calls::iterator call);
	void make_room();

	size_t limit_;
	Calls calls_;
	std::unordered_map<pid_t, std::vector<Key>> nests_; // each thread's calls, innermost last
	size_t nested_ = 0;
	std::map<size_t, CallTally> tallies_;
};

} // namespace nee

#endif
