/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Nests the hits at both ends of calls, for perf nee trace --graph. The stack pointer says how:
 * a call is inside those that were entered higher up, and a hit at or above a call's own
 * position shows that the call is over, even if an exception kept it from any exit.
 *
 * A call's start is told only once it is known to be worth showing: something inside it is, or
 * it has lasted a while. Until then, the whole call can be told in one row, or left out.
 */
#ifndef PERF_NEE_MEASURE_CALL_GRAPH_HPP
#define PERF_NEE_MEASURE_CALL_GRAPH_HPP

#include <map>

#include "nee/measure/hit_stream.hpp"

namespace nee {

// The values of a hit that are for the user.
struct ShownValues {
	const Field *fields = nullptr;
	const Value *values = nullptr;
	size_t count = 0;

	ShownValues() = default;
	// Leaves out the first few. A hit with no layout has none.
	explicit ShownValues(const DecodedHit &hit, size_t hidden = 0);
};

// Where calls nest: in a thread, or in a goroutine, which can change threads.
struct Strand {
	pid_t pid = 0;
	pid_t tid = 0; // the latest
	uint64_t goroutine = 0;
	std::string comm = {};
};

// The start of a call, its end, or both. Its views last as long as the handler's call.
struct CallRow {
	enum class Ending {
		None, // the row is only its start
		Return,
		TailCall,
		Abandoned, // as by an exception, longjmp or a switch of stacks
		Lost,	   // hits were lost before it ended
		Unfinished // the run ended first
	};

	const Strand &strand;
	const HitSource &source;
	std::string_view symbol;
	std::string_view name; // of the function
	size_t depth = 0;
	bool starts = false; // or else an earlier row did, or its entry was not seen
	std::optional<uint64_t> start_time = {}; // unless this is an exit without its entry
	ShownValues arguments = {};

	Ending ending{Ending::None};
	uint64_t end_time = 0; // without an exit, the last time at which it was seen to run
	std::optional<uint64_t> duration_ns = {}; // if both ends were seen; less the probes' cost
	const char *doubt = nullptr;		  // why that may be wrong
	ShownValues result = {};
};

struct GraphLimits {
	uint64_t depth = UINT64_MAX;
	uint64_t least_ns = 0;
};

class CallGraph {
public:
	CallGraph(GraphLimits limits, std::function<void(const CallRow &)> write)
		: limits_(limits), write_(std::move(write))
	{
	}

	// For a probe with Detail::Calls, by function and with values. Hits come in time order.
	void add(const HitSource &source, const Hit &hit, const DecodedHit &decoded);
	// For any other hit: tells of the calls around it, and returns its depth if it is to be
	// shown.
	std::optional<size_t> place(const Hit &hit);
	// Tells of the calls that have been running for a while.
	void advance(uint64_t time);
	void end_thread(pid_t tid);
	// Ends every call, as Lost or Unfinished.
	void end_all(CallRow::Ending ending);

	// The source's calls that were left out, as its filter needed memory that could not be
	// read.
	uint64_t undecided(const HitSource &source) { return undecided_[&source]; }

private:
	struct Call {
		const HitSource *source;
		const HitLayout *site;
		uint64_t position; // the stack pointer
		uint64_t time;
		pid_t tid;
		ProbeTime spent;
		std::string entry; // its hit; empty if that was not seen
		size_t depth;	   // how many of the calls around it are shown
		bool chosen;
		bool looping = false; // it has jumped to an entry, at which it goes on
	};

	struct Stack : Strand {
		std::vector<Call> calls; // the innermost is last
		size_t started = 0;	 // the starts of so many have been dealt with
		uint64_t last_hit = 0;

		size_t depth() const;
	};

	Stack &stack_of(const Hit &hit, uint64_t position);
	bool is_duplicate(const HitSource &source, const HitLayout &site);
	bool is_shown(const Call &call) const;
	CallRow row_of(const Stack &stack, const Call &call, bool with_entry);
	void start_calls(Stack &stack, size_t count);
	void abandon(Stack &stack, size_t kept, CallRow::Ending how, uint64_t now);
	void enter(Stack &stack, Call call);
	bool unwind_to(Stack &stack, const Call &exit);
	void leave(Stack &stack, const Call &exit, const Hit &hit, const ShownValues &result);

	GraphLimits limits_;
	std::function<void(const CallRow &)> write_;
	std::map<std::pair<pid_t, uint64_t>, Stack> stacks_; // by thread, or process and goroutine
	// By process and position. A coroutine's calls seem abandoned until it is resumed.
	std::map<std::pair<pid_t, uint64_t>, Call> abandoned_;
	std::unordered_map<std::string_view, const HitSource *> owners_; // by symbol
	std::map<const HitSource *, uint64_t> undecided_;
	DecodedHit entry_;
	uint64_t now_ = 0;
	uint64_t complete_since_ = monotonic_ns(); // no hit has been lost since then
};

} // namespace nee

#endif
