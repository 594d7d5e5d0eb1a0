/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Copies of things that a JVM may free, each with the times at which it was seen in its place.
 *
 * To see a thing does not prove that it is alive, since freed memory keeps its bytes. Nor does it
 * prove that it was there earlier, or between two sightings: a class can be loaded again at the
 * same address. So a sample is given a thing only on one of these grounds:
 *
 * - The thing was seen after the sample, in the same era (see lifetimes.hpp). What the sample ran
 *   was still there, so it is what was seen.
 * - Another sample of that era ran it, on the first ground.
 * - It was seen both before and after the sample, and has a number that is never used again.
 *
 * If it is not known in which era a sample was taken, there must be grounds in each.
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
#include "nee/env/runtimes/hotspot/lifetimes.hpp"

namespace nee {

// `Thing` has range() and is_numbered(). Times are by CLOCK_MONOTONIC.
template <typename Thing>
class Sightings {
public:
	// `eras` is one of those of `lifetimes`, which must outlive this.
	Sightings(Lifetimes &lifetimes, const Eras &eras) : lifetimes_(lifetimes), eras_(eras) {}

	// Takes an address that a sample may have run, and returns what was last seen there.
	// `read()` gives an optional Thing, and `unchanged(thing)` says whether one is still there.
	template <typename Read, typename Check>
	Thing *use(const Process &process, uint64_t address, uint64_t time, const Read &read,
		   const Check &unchanged)
	{
		Entry *entry = current_at(address);

		if (entry && is_in_this_era(*entry) && time <= entry->seen.back().time) {
			entry->wanted = std::max(entry->wanted, time);
			return &entry->thing;
		}
		// The second ground will most likely do, so the next check can wait.
		if (entry && is_in_this_era(*entry) && entry->wanted > eras_.current().start) {
			if (!std::exchange(entry->is_waiting, true))
				waiting_.push_back(entry);
			return &entry->thing;
		}
		if (!entry && missing_.count(address))
			return nullptr;
		const uint64_t now = monotonic_ns();

		if (entry && !unchanged(entry->thing))
			retire(*std::exchange(entry, nullptr));
		std::optional<Thing> thing = entry ? std::nullopt : read();

		if ((!entry && !(thing && thing->range().holds(address))) ||
		    !lifetimes_.poll(process)) {
			missing_.insert(address);
			return nullptr;
		}
		if (!entry)
			entry = add(std::move(*thing));
		note_seen(*entry, now);
		entry->wanted = time;
		return &entry->thing;
	}

	// Call it after each batch of uses. With `all`, no check is put off.
	template <typename Check>
	void end_batch(const Process &process, bool all, const Check &unchanged)
	{
		const uint64_t now = monotonic_ns();
		std::vector<Entry *> found;

		for (Entry *entry : std::exchange(waiting_, {})) {
			if (current_at(entry->start) != entry) {
				entry->is_waiting = false;
			} else if (!all && is_in_this_era(*entry) &&
				   now - entry->seen.back().time < CHECK_PERIOD) {
				waiting_.push_back(entry);
			} else {
				entry->is_waiting = false;
				if (unchanged(entry->thing))
					found.push_back(entry);
				else
					retire(*entry);
			}
		}
		if (lifetimes_.poll(process)) {
			for (Entry *entry : found)
				note_seen(*entry, now);
		}
		missing_.clear();
	}

	// What a sample ran, if it ran anything at the address. Null if that is not known.
	Thing *find(uint64_t address, uint64_t time) const
	{
		Entry *entry = entry_for(address, time, eras_.at(time));

		return entry ? &entry->thing : nullptr;
	}

	// The same for a sample that is known to have a frame there.
	Thing *find_running(uint64_t address, uint64_t time)
	{
		const Eras::Candidates eras = eras_.at(time);
		Entry *entry = entry_for(address, time, eras);
		Seen *seen = entry && eras.first == eras.last ? entry->in_era(eras.first) : nullptr;

		if (seen && time <= seen->time)
			seen->ran = true;
		return entry ? &entry->thing : nullptr;
	}

	void forget_before(uint64_t time)
	{
		const uint64_t era = eras_.at(time).first;

		for (auto next = past_.begin(); next != past_.end();) {
			const Entry &past = *next->second;

			next = !past.is_waiting && past.seen.back().era < era ? past_.erase(next)
									      : std::next(next);
		}
		for (auto &[end, entry] : current_)
			entry->seen.erase(entry->seen.begin(),
					  std::min(entry->from_era(era), entry->seen.end() - 1));
	}

private:
	static constexpr uint64_t CHECK_PERIOD = 100 * NS_PER_MS;

	// The last sighting in an era. The time is from before the thing was read, and the era
	// from after.
	struct Seen {
		uint64_t era;
		uint64_t time;
		bool ran = false;
	};

	struct Entry : Range {
		Thing thing{};
		uint64_t added;
		std::vector<Seen> seen = {};
		uint64_t wanted = 0; // the time of the latest sample that it was seen after
		bool is_waiting = false;

		auto from_era(uint64_t era)
		{
			return std::partition_point(
				seen.begin(), seen.end(),
				[&](const Seen &each) { return each.era < era; });
		}

		Seen *in_era(uint64_t era)
		{
			const auto found = from_era(era);

			return found != seen.end() && found->era == era ? &*found : nullptr;
		}

		bool was_there(uint64_t time, const Eras::Candidates &eras)
		{
			if (thing.is_numbered() && added <= time && time <= seen.back().time)
				return true;
			for (uint64_t era = eras.first; era <= eras.last; era++) {
				const Seen *last = in_era(era);

				if (!last || !(time <= last->time || last->ran))
					return false;
			}
			return true;
		}
	};

	bool is_in_this_era(const Entry &entry) const
	{
		return entry.seen.back().era == eras_.current().number;
	}

	void note_seen(Entry &entry, uint64_t time)
	{
		if (entry.seen.empty() || !is_in_this_era(entry))
			entry.seen.push_back({eras_.current().number, time});
		entry.seen.back().time = time;
	}

	Entry *current_at(uint64_t address) const
	{
		const auto next = current_.upper_bound(address);

		return next != current_.end() && next->second->holds(address) ? next->second.get()
									      : nullptr;
	}

	Entry *entry_for(uint64_t address, uint64_t time, const Eras::Candidates &eras) const
	{
		if (Entry *entry = current_at(address); entry && entry->was_there(time, eras))
			return entry;
		for (auto next = past_.upper_bound(address);
		     next != past_.end() && next->first <= address + longest_; ++next) {
			if (next->second->holds(address) && next->second->was_there(time, eras))
				return next->second.get();
		}
		return nullptr;
	}

	void retire(Entry &entry)
	{
		longest_ = std::max(longest_, entry.size());
		past_.insert(current_.extract(entry.end));
	}

	Entry *add(Thing thing)
	{
		const auto range = thing.range();

		for (auto next = current_.upper_bound(range.start);
		     next != current_.end() && next->second->overlaps(range);)
			retire(*(next++)->second);
		auto &entry = current_[range.end];

		entry.reset(new Entry{range, std::move(thing), monotonic_ns()});
		return entry.get();
	}

	Lifetimes &lifetimes_;
	const Eras &eras_;
	// Both are by end.
	std::map<uint64_t, std::unique_ptr<Entry>> current_;
	std::multimap<uint64_t, std::unique_ptr<Entry>> past_;
	uint64_t longest_ = 0;		       // of those that are past
	std::vector<Entry *> waiting_;	       // used since they were last seen
	std::unordered_set<uint64_t> missing_; // in this batch
};

} // namespace nee

#endif
