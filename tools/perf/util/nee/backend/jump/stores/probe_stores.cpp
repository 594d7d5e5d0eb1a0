// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/stores/probe_stores.hpp"

#include <algorithm>

namespace nee {
namespace {

// The stores of processes that have gone are read a while longer, for children that nobody saw.
constexpr size_t MOST_IDLE_STORES = 256;

} // namespace

void ProbeStores::add(std::shared_ptr<HitStore> store)
{
	retire_idle();
	stores_.push_back(std::move(store));
}

void ProbeStores::retire_idle()
{
	const auto is_idle = [](const auto &store) { return store.use_count() == 1; };
	size_t idle = std::count_if(stores_.begin(), stores_.end(), is_idle);
	for (auto store = stores_.begin(); idle > MOST_IDLE_STORES; idle--) {
		store = std::find_if(store, stores_.end(), is_idle);
		hits_ += (*store)->hits();
		(*store)->take_tallies(tallies_, timing_, true);
		mishaps_ += (*store)->mishaps();
		store = stores_.erase(store);
	}
}

uint64_t ProbeStores::hits() const
{
	uint64_t total = hits_;
	for (const auto &store : stores_)
		total += store->hits();
	return total;
}

SiteTallies ProbeStores::take_tallies(bool last)
{
	for (const auto &store : stores_)
		store->take_tallies(tallies_, timing_, last);
	return std::exchange(tallies_, {});
}

uint64_t ProbeStores::drain(const std::function<void(const DirectHit &)> &take)
{
	uint64_t lost = 0;
	for (const auto &store : stores_)
		lost += store->drain(take, timing_);
	return lost;
}

HitStore::Mishaps ProbeStores::mishaps() const
{
	HitStore::Mishaps all = mishaps_;
	for (const auto &store : stores_)
		all += store->mishaps();
	return all;
}

} // namespace nee
