// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/foreign_jumps.hpp"

#include <algorithm>

#include "nee/backend/jump/removal.hpp"

namespace nee {

void ForeignJumps::scan(const Process &process, const Owner &own)
{
	if (mappings_version_ != process.mappings_version()) {
		mappings_version_ = process.mappings_version();
		regions_.clear();
		jumps_.clear();
		for (const OwnedMapping &mapping : owned_mappings(process)) {
			const Owner &owner = mapping.owner;
			if (owner == own)
				continue;
			if (!std::count(tried_.begin(), tried_.end(), owner) && !owner.is_alive()) {
				tried_.push_back(owner);
				// What stays is kept clear of, like a live run's.
				(void)remove_jumps(process, owner);
			}
			if (mapping.has_stubs())
				regions_.push_back({mapping, 0});
		}
	}

	const auto read = [&](uint64_t address, void *buffer, size_t size) {
		return read_memory(process.live_thread(), address, buffer, size);
	};
	for (auto &[region, known] : regions_) {
		for (const JournalEntry &entry : read_journal(read, region, known)) {
			jumps_.emplace(entry.address, Jump(entry, region.stubs.start));
			known++;
		}
	}
}

const Jump *ForeignJumps::find(const CodeReader &read, const Range &range) const
{
	for (auto at = jumps_.lower_bound(range.start - std::min(range.start, JUMP_SPAN));
	     at != jumps_.end() && at->first < range.end + JUMP_SPAN; ++at) {
		if (at->second.overlaps(range) && is_in_place(read, at->second))
			return &at->second;
	}
	return nullptr;
}

void ForeignJumps::undo_in(uint64_t start, char *copy, size_t size) const
{
	for (auto at = jumps_.lower_bound(start - std::min(start, JUMP_SPAN));
	     at != jumps_.end() && at->first < start + size + JUMP_SPAN; ++at)
		at->second.undo_in(start, copy, size);
}

} // namespace nee
