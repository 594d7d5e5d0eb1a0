// SPDX-License-Identifier: GPL-2.0
// Where sites are placed. patching.cpp writes their stubs and jumps.
#include "nee/backend/jump/patched_process.hpp"

#include <algorithm>
#include <cerrno>
#include <unistd.h>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/arch/x86_64/stubs/displace.hpp"

namespace nee {
namespace {

// Looking for uprobes takes at most this share of the time.
constexpr uint64_t LOOKS_APART = 20;

// Whether the window's stub comes to an instruction that is at the address.
bool runs_instruction_at(const JumpWindow &window, uint64_t address)
{
	uint64_t at = window.start;
	while (at < address) {
		const auto one = arch::displace(window.code.substr(at - window.start), at, at);
		if (!one || !one->falls_through)
			return false;
		at += one->size;
	}
	return at == address;
}

bool only_tracers_write_code()
{
	static const char CONSTANT = 1;
	static const bool only = !write_memory(getpid(), uintptr_t(&CONSTANT), {&CONSTANT, 1});
	return only;
}

} // namespace

PatchedProcess PatchedProcess::fork(const Process &child) const
{
	PatchedProcess copy = *this;
	auto &regions = copy.regions_;
	const auto is_absent = [&](const auto &region) { return !region->block().is_in(child); };
	regions.erase(std::remove_if(regions.begin(), regions.end(), is_absent), regions.end());
	copy.mappings_version_ = 0;
	copy.foreign_ = {};
	copy.is_child_ = true;
	return copy;
}

void PatchedProcess::scan(const Process &process)
{
	foreign_.scan(process, owner_);
	if (process.gone())
		return;
	look_for_uprobes(process);
	if (mappings_version_ == process.mappings_version())
		return;
	mappings_version_ = process.mappings_version();
	for (auto at = patches_.begin(); at != patches_.end();) {
		Patch &patch = (at++)->second;
		if (!process.mapping_at(patch.window.start))
			forget(patch);
	}
}

// The kernel gives no notice of one.
void PatchedProcess::look_for_uprobes(const Process &process)
{
	const uint64_t start = monotonic_ns();
	if (exposed_.empty() || start < next_look_)
		return;
	Pause pause(process);
	char bytes[PAGE_BYTES];
	Range page{};
	for (auto window = exposed_.begin(); window != exposed_.end();) {
		const auto [address, first] = *window++;
		if (!page.holds(address)) {
			page.start = address & -PAGE_BYTES;
			page.end = page.start + pause.reader()(page.start, bytes, sizeof(bytes));
		}
		// Any other change is left alone: a program that refills its text puts the jump
		// back.
		if (page.holds(address) && bytes[address - page.start] != first &&
		    has_lost_first_byte(pause.reader(), *patches_.at(address).jump))
			patch_over(pause, {address, address + 1});
	}
	next_look_ = start + LOOKS_APART * std::min(monotonic_ns() - start, NS_PER_MS * 10);
}

void PatchedProcess::forget(Patch &patch)
{
	for (const uint64_t site : patch.sites)
		placements_.erase(site);
	const uint64_t start = patch.window.start;
	relays_.erase(patch.window.relay);
	changed_.erase(start);
	exposed_.erase(start);
	patches_.erase(start);
}

// A runtime may have put new code where a patch was, before each probe has heard of that.
PatchedProcess::Patch *PatchedProcess::patch_over(Pause &pause, const Range &range)
{
	for (;;) {
		Patch *found = nullptr;
		const auto patch = patches_.lower_bound(range.end);
		const auto relay = relays_.lower_bound(range.end);
		if (patch != patches_.begin() && std::prev(patch)->second.window.end > range.start)
			found = &std::prev(patch)->second;
		else if (relay != relays_.begin() &&
			 std::prev(relay)->first + JUMP_BYTES > range.start)
			found = &patches_.at(std::prev(relay)->second);
		if (!found || !found->jump)
			return found;
		if (found->window.exposed && has_lost_first_byte(pause.reader(), *found->jump)) {
			// If it cannot be stopped, a debugger may put the jump's first byte back.
			const std::vector<uint64_t> sites = found->sites;
			if ((!pause.hold() && !found->window.keeps_first_byte) ||
			    !take_out(pause, *found, false))
				return found;
			evicted_.insert(sites.begin(), sites.end());
		} else if (is_in_place(pause.reader(), *found->jump)) {
			return found;
		} else {
			forget(*found);
		}
	}
}

PatchedProcess::Patch *PatchedProcess::patch_of(Pause &pause, uint64_t site)
{
	const auto placement = placements_.find(site);
	if (placement == placements_.end())
		return nullptr;
	const uint64_t window = placement->second.window;
	return patch_over(pause, {window, window + 1});
}

bool PatchedProcess::is_taken(Pause &pause, const Range &range, bool by_own_patch)
{
	const auto left = left_.lower_bound(range.start);
	return (left != left_.end() && *left < range.end) ||
	       (by_own_patch && patch_over(pause, range)) || foreign_.find(pause.reader(), range);
}

Result<PatchedProcess::Placement>
PatchedProcess::place(Pause &pause, uint64_t site, const WindowFinder &finder, WindowLimits limits)
{
	NEE_CHECK(disarm_strays(pause, site));
	const auto placement = patch_of(pause, site)
				       ? placements_.at(site)
				       : NEE_TRY(find_place(pause, site, finder, limits));
	if (placement.changed & limits.needed)
		return fail("what it reads has changed before the jump that is there");
	return placement;
}

Result<PatchedProcess::Placement> PatchedProcess::find_place(Pause &pause, uint64_t site,
							     const WindowFinder &finder,
							     WindowLimits &limits)
{
	JumpWindow at_site;
	at_site.point = site;
	if (Patch *patch = patch_over(pause, {site, site + 1}))
		return place_in(*patch, site, at_site);
	if (foreign_.find(pause.reader(), {site, site + 1}))
		return Error{"another perf nee has a jump there", EADDRINUSE};

	limits.may_span = may_span_;
	limits.stays_under_debugger = only_tracers_write_code();
	const auto find = [&](bool avoid_own) {
		limits.is_taken = [&](const Range &range) {
			return is_taken(pause, range, avoid_own);
		};
		return finder.find(site, limits);
	};
	const Result<JumpWindow> found = find(true);
	// The window of an exit can start just after the entry, where the entry's hit is taken.
	if (!found || patch_over(pause, {site, site + MAX_INSTRUCTION_BYTES})) {
		limits.timed &= bool(found); // a late hit is better than none
		const Result<JumpWindow> wanted = find(false);
		const uint64_t byte = wanted ? std::min(wanted->point, wanted->end - 1) : 0;
		if (Patch *patch = wanted ? patch_over(pause, {byte, byte + 1}) : nullptr)
			return place_in(*patch, site, *wanted);
	}
	if (!found && !std::exchange(limits.may_span, true) && find(true))
		return fail("no one instruction there has room for a jump; --backend jump covers "
			    "several, at a risk from other tools' uprobes");
	const JumpWindow window = NEE_TRY(found);
	changed_.insert(window.start);
	if (window.relay)
		relays_[window.relay] = window.start;
	return place_in(patches_[window.start] = {window}, site, window);
}

Result<PatchedProcess::Placement> PatchedProcess::place_in(Patch &patch, uint64_t site,
							   const JumpWindow &wanted)
{
	const JumpWindow &window = patch.window;
	if (wanted.point < window.start || wanted.point > window.end ||
	    !runs_instruction_at(window, wanted.point))
		return Error{"it is under the jump of another site", EADDRINUSE};
	patch.sites.push_back(site);
	return placements_[site] = {window.start, wanted.point, wanted.pushed, wanted.changed,
				    window.stack_room};
}

void PatchedProcess::attach(uint64_t site, User owner, StubAction action)
{
	const uint64_t window = placements_.at(site).window;
	patches_.at(window).actions[{site, owner}] = std::move(action);
	changed_.insert(window);
}

void PatchedProcess::detach(uint64_t site, User user)
{
	const auto placement = placements_.find(site);
	if (placement != placements_.end() &&
	    patches_.at(placement->second.window).actions.erase({site, user}))
		changed_.insert(placement->second.window);
}

bool PatchedProcess::is_armed(Pause &pause, uint64_t site, User user)
{
	const Patch *patch = patch_of(pause, site);
	return patch && patch->jump && patch->actions.count({site, user});
}

// The jump itself is still run, so a debug register can count it.
Status PatchedProcess::make_way(const Process &process, uint64_t address, bool patches)
{
	Pause pause(process);
	NEE_CHECK(disarm_strays(pause, address));
	const Patch *own = patch_over(pause, {address, address + 1});
	const Jump *jump = own && own->jump ? &*own->jump
					    : foreign_.find(pause.reader(), {address, address + 1});
	if (jump && (patches || address != jump->window.start))
		return Error{own ? "it is under the jump of another site"
				 : "another perf nee has a jump there",
			     EADDRINUSE};
	leave(address);
	return {};
}

void PatchedProcess::undo_in(uint64_t start, char *copy, size_t size) const
{
	for (auto at = patches_.lower_bound(start - std::min(start, JUMP_SPAN));
	     at != patches_.end() && at->first < start + size + JUMP_SPAN; ++at) {
		if (at->second.jump)
			at->second.jump->undo_in(start, copy, size);
	}
	foreign_.undo_in(start, copy, size);
}

void PatchedProcess::set_tid_offset(uint32_t offset)
{
	tid_offset_ = offset;
	for (const auto &region : regions_)
		region->set_tid_offset(offset);
}

} // namespace nee
