/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_STORES_PROBE_STORES_HPP
#define PERF_NEE_BACKEND_JUMP_STORES_PROBE_STORES_HPP

#include <list>

#include "nee/backend/jump/stores/hit_store.hpp"

namespace nee {

// The stores of one probe, in all processes, and what those that have been let go had in them.
class ProbeStores {
public:
	// The Timing is asked for only by stores that need it.
	explicit ProbeStores(HitStore::TimingSource timing) : timing_(std::move(timing)) {}

	// It counts as in use for as long as another pointer to it lasts.
	void add(std::shared_ptr<HitStore> store);

	uint64_t hits() const;
	SiteTallies take_tallies(bool last);
	uint64_t drain(const std::function<void(const DirectHit &)> &take);
	HitStore::Mishaps mishaps() const;

private:
	void retire_idle();

	HitStore::TimingSource timing_;
	std::list<std::shared_ptr<HitStore>> stores_; // oldest first
	uint64_t hits_ = 0;
	SiteTallies tallies_;
	HitStore::Mishaps mishaps_;
};

} // namespace nee

#endif
