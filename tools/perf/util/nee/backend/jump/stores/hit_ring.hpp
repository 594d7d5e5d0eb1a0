/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A ring of hits for each CPU, which any thread may write and the tool reads. A stub reserves
 * its cells first and tags them last, so one that is preempted holds up only the reader. When a
 * ring is full, a stub drops its hit and counts that.
 */
#ifndef PERF_NEE_BACKEND_JUMP_STORES_HIT_RING_HPP
#define PERF_NEE_BACKEND_JUMP_STORES_HIT_RING_HPP

#include "nee/backend/jump/stores/hit_store.hpp"
#include "nee/backend/jump/stores/outer_ids.hpp"

namespace nee {

class HitRing final : public HitStore {
public:
	// Unless `bytes` gives each CPU's share, it is sized for a burst of hits of `cells_each`.
	static Result<std::shared_ptr<HitRing>> map(const Mapper &mapper, const Owner &owner,
						    uint32_t cells_each, uint64_t bytes = 0);
	HitRing(SharedBlock block, uint32_t cells);

	// An empty ring for the same sites, which takes this one's place in one process.
	Result<std::shared_ptr<HitRing>> replace(const Mapper &mapper, const Owner &owner) const;

	// For each process that writes to it.
	void add_writer(const Process &process) { ids_.add(process); }
	// Returns the site's number.
	uint32_t add_site(uint64_t address, uint64_t cookie, arch::HitShape shape);
	// One hit in `period` is taken.
	void emit(arch::StubBody &body, uint32_t number, uint64_t period = 1) const;

	uint64_t drain(const std::function<void(const DirectHit &)> &take,
		       const TimingSource &source) override;

private:
	struct Site {
		uint64_t address;
		uint64_t cookie;
		arch::HitShape shape;
	};
	struct Shard {
		uint64_t tail = 0;
		std::deque<uint64_t>
			gaps; // the first hit that ends past one of these follows a loss
		uint64_t stalled_since = 0; // at a hit that is not whole
	};

	uint64_t shard_at(uint64_t index) const;
	uint64_t cell_at(uint64_t index, uint64_t position) const;
	uint64_t drain_shard(uint64_t index, const std::function<void(const DirectHit &)> &take,
			     const Timing &timing);
	bool skip_broken_hit(uint64_t index, uint64_t head);
	void read_values(const Site &site);
	DirectHit read_hit(const Site &site, const Timing &timing);

	uint32_t cells_;
	std::vector<Site> sites_;
	std::vector<Shard> shards_;
	OuterIds ids_;
	std::vector<uint64_t> copy_;
	std::string raw_;
};

} // namespace nee

#endif
