// SPDX-License-Identifier: GPL-2.0
/*
 * A child's PatchedProcess is copied from its parent's when the child is heard of, which may be
 * long after the fork. By then the parent may have dropped a jump, or pointed it at a new stub.
 * The child still has the old one, a stray, which goes on counting: arming its site again
 * would count each hit twice. So the stray first loses its probes. It is recognised from the code
 * and the journal, however late that is.
 */
#include "nee/backend/jump/patched_process.hpp"

#include <cerrno>

namespace nee {
namespace {

// Where a jump that ends there would go.
uint64_t target_of_jump(const CodeReader &read, uint64_t end)
{
	int32_t displacement = 0;
	read(end - sizeof(displacement), &displacement, sizeof(displacement));
	return end + displacement;
}

// A relay is written before the jump to it, and the fork may have come between the two. It counts
// nothing, so if it stays, it only takes room.
void take_out_lone_relay(Pause &pause, const Jump &jump)
{
	const Overwrite &relay = jump.relay;
	if (!relay.address || !holds(pause.reader(), relay.address, relay.bytes) ||
	    !holds(pause.reader(), jump.start.address, jump.start.original))
		return;
	if (const Result<bool> in_use = pause.may_resume_in({relay.address, relay.address + 1});
	    in_use && !*in_use)
		(void)pause.write(relay.address, relay.original);
}

} // namespace

void PatchedProcess::remember(Region &region, const Patch &patch, const Jump &jump) const
{
	for (const uint64_t site : patch.sites)
		region.jump_ends.emplace(site,
					 jump.to_stub().address + jump.to_stub().bytes.size());
	for (const auto &[key, action] : patch.actions) {
		if (action.is_probe)
			continue;
		Hooks &hooks = region.hooks[jump.stub];
		hooks.kept.window = patch.window;
		hooks.kept.actions.emplace(key, action);
		if (hooks.placements.emplace(key.first, placements_.at(key.first)).second)
			hooks.kept.sites.push_back(key.first);
	}
}

Status PatchedProcess::disarm_strays(Pause &pause, uint64_t site)
{
	// By index, since a new stub may need a new region.
	for (size_t index = 0; is_child_ && index < regions_.size(); index++) {
		const Region &region = *regions_[index];
		for (auto end = region.jump_ends.lower_bound({site, 0});
		     end != region.jump_ends.end() && end->first == site; ++end) {
			const auto entries =
				region.entries_of(target_of_jump(pause.reader(), end->second));
			if (!entries.empty())
				NEE_CHECK(disarm(pause, region, entries));
		}
	}
	return {};
}

// The stray becomes one of our patches, and gets a stub with only its hooks, or is taken out.
Status PatchedProcess::disarm(Pause &pause, const Region &region,
			      const std::vector<JournalEntry> &entries)
{
	const Jump jump(entries.front(), region.block().address(0));
	const Patch *own = patch_over(pause, jump.window);
	if (own && own->jump)
		return {};
	if (!is_in_place(pause.reader(), jump)) {
		take_out_lone_relay(pause, jump);
		return {};
	}
	if (own)
		return Error{"it is under the jump of another site", EADDRINUSE};

	Patch &patch = patches_[jump.window.start];
	if (const auto hooks = region.hooks.find(jump.stub); hooks != region.hooks.end()) {
		patch = hooks->second.kept;
		for (const auto &[site, placement] : hooks->second.placements)
			placements_[site] = placement;
	}
	static_cast<Range &>(patch.window) = jump.window;
	patch.window.relay = jump.relay.address;
	patch.jump = jump;
	if (jump.relay.address)
		relays_[jump.relay.address] = jump.window.start;
	for (const JournalEntry &entry : entries) {
		if (entry.semaphore)
			patch.raised.push_back(entry.semaphore);
	}

	const auto change_jump = [&]() -> Status {
		const auto change = NEE_TRY(prepare(pause, patch, 0));
		const bool at_relay = NEE_TRY(is_in_the_way(pause, change));
		return change.jump ? apply(pause, change) : take_out(pause, patch, !at_relay);
	};
	Status changed = change_jump();
	if (!changed)
		forget(patch);
	return changed;
}

} // namespace nee
