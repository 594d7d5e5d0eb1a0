/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Copies of things in a process that may be freed, each with the time for which it is known to
 * have been there. A thing is read when a sample first points to it, and is checked again soon
 * after each use. If it has changed by then, there is no saying which of the two a sample in
 * between saw, so neither is found for that time.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_SIGHTINGS_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_SIGHTINGS_HPP

#include <algorithm>
#include <map>
#include <memory>
#include <unordered_set>
#include <vector>

#include "nee/base/range.hpp"
#include "nee/base/system.hpp"

namespace nee {

// `Thing` has a range(), and a time `since` which it has been there. Times are by CLOCK_MONOTONIC.
template <typename Thing>
class Sightings {
public:
	static constexpr uint64_t CHECK_PERIOD = 200 * NS_PER_MS;
	// A thing is never taken to have been there for longer than this before it was first read.
	static constexpr uint64_t MAX_DELAY = NS_PER_SECOND;

	// What is at the address now. `read()` gives an optional Thing, and `unchanged(thing)`
	// says whether one is still there.
	template <typename Read, typename Check>
	Thing *use(uint64_t address, uint64_t now, const Read &read, const Check &unchanged)
	{
		Entry *entry = current_at(address);

		if (entry && !entry->used && is_due(*entry, now) && !check(*entry, now, unchanged))
			entry = nullptr;
		if (!entry && !missing_.count(address)) {
			if (auto thing = read(); thing && thing->range().holds(address))
				entry = add(std::move(*thing), now);
			else
				missing_.insert(address);
		}
		if (entry && !std::exchange(entry->used, true))
			used_.push_back(entry);
		return entry ? &entry->thing : nullptr;
	}

	// Has what was last checked before this time checked again, as soon as it is used.
	void distrust_before(uint64_t time) { trusted_from_ = time; }

	// Call it after each batch of uses.
	template <typename Check>
	void check_used(uint64_t now, const Check &unchanged)
	{
		const auto is_settled = [&](Entry *entry) {
			if (entry->until == UINT64_MAX && !is_due(*entry, now))
				return false;
			if (entry->until == UINT64_MAX)
				check(*entry, now, unchanged);
			entry->used = false;
			return true;
		};

		used_.erase(std::remove_if(used_.begin(), used_.end(), is_settled), used_.end());
		missing_.clear();
	}

	// Null if it is not known what was there then.
	Thing *find(uint64_t address, uint64_t time) const
	{
		Entry *found = current_at(address);

		if (found && time >= found->since)
			return &found->thing;
		found = nullptr;
		for_each_past({address, address + 1}, [&](Entry &past) {
			if (past.since <= time && time <= past.until)
				found = &past;
		});
		return found ? &found->thing : nullptr;
	}

	void forget_before(uint64_t time)
	{
		for (auto next = past_.begin(); next != past_.end();) {
			const Entry &past = *next->second;

			next = !past.used && past.gone + MAX_DELAY < time ? past_.erase(next)
									  : std::next(next);
		}
	}

private:
	struct Entry : Range {
		Thing thing;
		uint64_t since;
		uint64_t checked;
		uint64_t until = UINT64_MAX;
		uint64_t gone = 0; // no later sample can have pointed to it
		bool used = false; // since it was last checked
	};

	bool is_due(const Entry &entry, uint64_t now) const
	{
		return now - entry.checked > CHECK_PERIOD || entry.checked < trusted_from_;
	}

	Entry *current_at(uint64_t address) const
	{
		const auto next = current_.upper_bound(address);

		return next != current_.end() && next->second->holds(address) ? next->second.get()
									      : nullptr;
	}

	template <typename Visit>
	void for_each_past(const Range &range, const Visit &visit) const
	{
		for (auto next = past_.upper_bound(range.start);
		     next != past_.end() && next->first < range.end + longest_; ++next) {
			if (next->second->overlaps(range))
				visit(*next->second);
		}
	}

	template <typename Check>
	bool check(Entry &entry, uint64_t now, const Check &unchanged)
	{
		if (!unchanged(entry.thing)) {
			retire(entry, now);
			return false;
		}
		entry.checked = now;
		return true;
	}

	void retire(Entry &entry, uint64_t now)
	{
		entry.until = entry.checked;
		entry.gone = entry.used ? now : entry.checked;
		longest_ = std::max(longest_, entry.size());
		past_.insert(current_.extract(entry.end));
	}

	Entry *add(Thing thing, uint64_t now)
	{
		const Range range = thing.range();
		uint64_t since = std::max(thing.since, now - std::min(now, MAX_DELAY));

		for (auto next = current_.upper_bound(range.start);
		     next != current_.end() && next->second->overlaps(range);)
			retire(*(next++)->second, now);
		for_each_past(range, [&](Entry &past) { since = std::max(since, past.gone); });
		auto &entry = current_[range.end];

		entry.reset(new Entry{range, std::move(thing), since, now});
		return entry.get();
	}

	// Both are by end.
	std::map<uint64_t, std::unique_ptr<Entry>> current_;
	std::multimap<uint64_t, std::unique_ptr<Entry>> past_;
	uint64_t longest_ = 0; // of those that are past
	uint64_t trusted_from_ = 0;
	std::vector<Entry *> used_;
	std::unordered_set<uint64_t> missing_; // in this batch
};

} // namespace nee

#endif
