/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Shared memory in which the stubs of one probe leave their hits: counters, timers or a ring.
 * A process's children use it too. The target can write all of it, so nothing that is read
 * from it is used as an index or a size without a check.
 */
#ifndef PERF_NEE_BACKEND_JUMP_STORES_HIT_STORE_HPP
#define PERF_NEE_BACKEND_JUMP_STORES_HIT_STORE_HPP

#include "nee/arch/x86_64/stubs/stub_body.hpp"
#include "nee/backend/backend.hpp"
#include "nee/backend/jump/owner.hpp"
#include "nee/backend/jump/shared_block.hpp"
#include "nee/backend/jump/stores/tsc_clock.hpp"

namespace nee {

using SiteTallies = std::map<uint64_t, SiteTally>; // by cookie

// How to turn a stub's ticks into the target's own time.
struct Timing {
	const TscClock &clock;
	uint64_t timed_ticks;	 // what the stubs add to a call that they time
	uint64_t streamed_ns;	 // as DirectHit::cost_ns
	uint32_t toll_ticks = 0; // what a timed call takes from its caller
};

class HitStore {
public:
	// Its result is for the ticks that were taken before the call.
	using TimingSource = std::function<const Timing &()>;

	// What went wrong at hits.
	struct Mishaps {
		uint64_t unreadable = 0;
		uint64_t missed = 0;
		bool scribbled = false;

		void operator+=(const Mishaps &more);
	};

	explicit HitStore(SharedBlock block);
	virtual ~HitStore() = default;

	const SharedBlock &block() const { return block_; }
	// Tells a stub where to count its mishaps.
	void describe(arch::StubSite &site) const;
	Mishaps mishaps() const;

	// Each kind of store has one of these, which are as in SiteSet.
	virtual uint64_t hits() const { return 0; }
	virtual void take_tallies(SiteTallies &, const TimingSource &, bool /* last */) {}
	virtual uint64_t drain(const std::function<void(const DirectHit &)> &, const TimingSource &)
	{
		return 0;
	}

protected:
	static constexpr uint64_t HEADER_BYTES = 128;

	SharedBlock block_;
	Mishaps found_; // by the tool, in what the stubs left
};

class HitCounters final : public HitStore {
public:
	static Result<std::shared_ptr<HitCounters>> map(const Mapper &mapper, const Owner &owner,
							size_t capacity);
	HitCounters(SharedBlock block, size_t capacity);

	size_t capacity() const { return capacity_; }
	size_t room() const { return capacity_ - cookies_.size(); }
	arch::Sharded add(uint64_t cookie);
	arch::Sharded at(size_t index) const;

	uint64_t hits() const override;
	void take_tallies(SiteTallies &tallies, const TimingSource &, bool) override;

private:
	size_t capacity_;
	std::vector<uint64_t> cookies_;
};

} // namespace nee

#endif
