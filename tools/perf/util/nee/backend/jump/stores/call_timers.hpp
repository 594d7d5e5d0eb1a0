/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A histogram for each function, which its stubs fill by themselves. An entry leaves its time
 * under the stack pointer, and an exit finds it there, as CallPairs does in the tool. No hit is
 * passed on, so none is lost at any rate.
 */
#ifndef PERF_NEE_BACKEND_JUMP_STORES_CALL_TIMERS_HPP
#define PERF_NEE_BACKEND_JUMP_STORES_CALL_TIMERS_HPP

#include "nee/backend/jump/stores/hit_store.hpp"

namespace nee {

class CallTimers final : public HitStore {
public:
	struct Timer {
		uint64_t address = 0;
		uint64_t buckets = 0;
		uint32_t toll_ticks = 0; // as in Timing
		uint32_t scale = 0;	 // nanoseconds a tick, with SCALE_BITS of fraction
	};

	// `pid` is the process that it is for.
	static Result<std::shared_ptr<CallTimers>> map(const Mapper &mapper, const Owner &owner,
						       size_t capacity, pid_t pid);
	CallTimers(SharedBlock block, size_t capacity, pid_t pid);

	size_t capacity() const { return capacity_; }
	size_t room() const { return capacity_ - functions_.size(); }
	Timer add(uint64_t cookie, uint32_t toll_ticks = 0, double ns_per_tick = 1);

	void take_tallies(SiteTallies &tallies, const TimingSource &source, bool last) override;

private:
	struct Function {
		uint64_t cookie;
		uint32_t scale;
		uint64_t open = 0; // calls that have begun and not ended; signed, as reads race
	};

	static uint64_t timer_at(size_t index, uint64_t shard);
	static uint64_t buckets_at(size_t capacity, size_t index, uint64_t shard);
	uint64_t take_durations(size_t index, uint64_t shard, const Timing &timing,
				Histogram &into);
	bool is_running() const;

	size_t capacity_;
	pid_t pid_;
	std::vector<Function> functions_;
};

// Adds what a site does at either end of a call, or at both.
void emit_timing(arch::StubBody &body, const CallEnd &end, const CallTimers::Timer &timer);

} // namespace nee

#endif
