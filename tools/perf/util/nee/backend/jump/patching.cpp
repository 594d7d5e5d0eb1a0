// SPDX-License-Identifier: GPL-2.0
/*
 * Writes the stubs and jumps of a PatchedProcess. Stubs are made while the process runs, and
 * jumps written while it is stopped, each by one write within one page. The order is such that
 * the process is sound after any of them: the journal, semaphores, a relay, and last the jump
 * that makes them reachable.
 */
#include "nee/backend/jump/patched_process.hpp"

#include <algorithm>
#include <cerrno>

#include "nee/arch/x86_64/stubs/displace.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/backend/jump/enclave/enclave_users.hpp"

namespace nee {
namespace {

// Making this many stubs takes less time than a second stop would.
constexpr size_t FEW_STUBS = 64;
constexpr uint64_t NEIGHBOURHOOD = 256 << 20;

Status check_code(const CodeReader &read, uint64_t address, const std::string &expected)
{
	std::string found(expected.size(), '\0');
	found.resize(found.empty() ? 0 : read(address, found.data(), found.size()));
	if (found == expected)
		return {};
	const auto differs = std::mismatch(found.begin(), found.end(), expected.begin()).first;
	if (differs != found.end() && *differs == arch::BREAKPOINT)
		return Error{"a debugger or a uprobe has a breakpoint where its jump would go",
			     EBUSY};
	return fail("its code has changed since it was examined");
}

// What a uprobe has left of a jump must still be taken out, or it would spoil the instruction.
bool is_left_in_code(Pause &pause, const JumpWindow &window, const Jump &jump)
{
	return is_in_place(pause.reader(), jump) ||
	       (window.exposed && has_lost_first_byte(pause.reader(), jump));
}

} // namespace

PatchedProcess::Refusals PatchedProcess::commit(Pause &pause)
{
	Refusals refusals{};
	// A jump that was there before goes on serving the sites that it had.
	const auto refuse = [&](Patch &patch, const Error &cause) {
		for (const auto &[key, action] : patch.actions)
			refusals.emplace(key.first, cause);
		if (!patch.jump)
			forget(patch);
	};

	no_room_.reset();
	std::vector<Change> changes;
	size_t more = changed_.size();
	for (const uint64_t window : std::exchange(changed_, {})) {
		Patch &patch = patches_.at(window);
		if (--more > FEW_STUBS)
			pause.release();
		if (patch.actions.empty() &&
		    !(patch.jump && is_left_in_code(pause, patch.window, *patch.jump)))
			forget(patch);
		else if (Result<Change> change = prepare(pause, patch, more))
			changes.push_back(std::move(*change));
		else
			refuse(patch, change.error());
	}

	do {
		for (Change &change : std::exchange(changes, {})) {
			pause.release_if_long();
			const Result<bool> in_the_way = is_in_the_way(pause, change);
			if (in_the_way && *in_the_way)
				changes.push_back(std::move(change));
			else if (const Status done =
					 in_the_way ? apply(pause, change) : in_the_way.error();
				 !done)
				refuse(*change.patch, done.error());
		}
	} while (!changes.empty() && pause.wait_for_threads());
	for (const Change &change : changes)
		refuse(*change.patch, fail("a thread stays where its jump would go"));
	return refusals;
}

Result<std::string> PatchedProcess::stub_for(const Patch &patch, uint64_t address,
					     uint64_t routines) const
{
	return stub_for(patch, address, [routines](const StubAction &) { return routines; });
}

Result<std::string> PatchedProcess::stub_for(const Patch &patch, uint64_t address,
					     const RoutineFinder &routines_of) const
{
	const JumpWindow &window = patch.window;
	arch::Emitter code(address);
	for (uint64_t at = window.start;;) {
		for (const auto &[key, action] : patch.actions) {
			if (const Placement &place = placements_.at(key.first); place.point == at)
				action.emit(code, {key.first, place.pushed,
						   NEE_TRY(routines_of(action))});
		}
		if (at >= window.end)
			break;
		const std::string_view rest =
			std::string_view(window.code).substr(at - window.start);
		const arch::Displaced one = NEE_TRY(arch::displace(rest, at, code.here()));
		code.bytes(one.code);
		if (!one.falls_through)
			return code.finish();
		at += one.size;
	}
	code.jump(window.end);
	return code.finish();
}

LibraryOsGuard *PatchedProcess::guard_of(const JumpWindow &window) const
{
	return window.spare.size() ? guard_.get() : nullptr;
}

Result<PatchedProcess::Change> PatchedProcess::prepare_in_enclave(Pause &pause, Patch &patch)
{
	const JumpWindow &window = patch.window;
	if (guard_)
		NEE_CHECK(guard_->hold_at_rest(pause));
	std::shared_ptr<EnclaveRoom> &known = rooms_[window.spare.start];
	if (!known || !known->is_intact(pause.reader())) {
		auto claimed = EnclaveRoom::claim(pause, owner_, window, guard_.get());
		if (!claimed) {
			rooms_.erase(window.spare.start);
			return claimed.error();
		}
		known = std::move(*claimed);
	}
	const auto body_of = [&](const StubAction &action) {
		return known->share(pause, action.body);
	};
	// The bodies come first, since they move the place for which the stub is made.
	for (const auto &[key, action] : patch.actions)
		NEE_CHECK(body_of(action));
	const std::string code = NEE_TRY(stub_for(patch, known->next(), body_of));
	const JournalEntry entry = NEE_TRY(known->add(pause, code, window));
	return Change{&patch, Jump(entry, known->range().start), {}};
}

// `more` is how many stubs are still to come, for the size of a new region.
Result<PatchedProcess::Change> PatchedProcess::prepare(Pause &pause, Patch &patch, size_t more)
{
	Change change{&patch, {}, {}};
	if (patch.actions.empty())
		return change;
	if (is_in_enclave(pause.process(), patch.window.start))
		return prepare_in_enclave(pause, patch);
	for (const auto &[key, action] : patch.actions) {
		if (action.semaphore)
			change.semaphores.push_back(action.semaphore);
	}
	const uint64_t start = patch.window.start;
	const auto add_to = [&](Region &region) -> Status {
		const std::string code = NEE_TRY(stub_for(patch, region.next(), region.routines()));
		if (!region.has_room(code.size(), change.semaphores.size()))
			return fail("there is no room for its stub");
		change.jump.emplace(region.add(code, patch.window, change.semaphores),
				    region.block().address(0));
		remember(region, patch, *change.jump);
		return {};
	};

	// Regions double, so that code which comes a function at a time needs few.
	uint64_t least = 0;
	for (auto region = regions_.rbegin(); region != regions_.rend() && !least; ++region) {
		if (!(*region)->reaches(start))
			continue;
		if (const Status added = add_to(**region); added || added.error().code == ERANGE)
			return added ? Result<Change>(change) : added.error();
		least = more ? PAGE_BYTES : 2 * (*region)->block().range().size();
	}
	const size_t size = NEE_TRY(stub_for(patch, start, start)).size();
	const uint64_t wanted = StubRegion::size_for(more + 1 + least / size, size + size / 8);
	NEE_CHECK(add_to(*NEE_TRY(map_region(pause, start, wanted))));
	return change;
}

Result<PatchedProcess::Region *> PatchedProcess::map_region(Pause &pause, uint64_t near,
							    uint64_t size)
{
	// Each of thousands of sites would otherwise try for itself.
	if (no_room_ && no_room_->first.holds(near))
		return no_room_->second;
	NEE_CHECK(pause.hold());
	Process now = pause.process();
	now.reload_mappings();
	// A JVM's reservations leave only small gaps near its libraries.
	constexpr uint64_t SMALL_REGION_BYTES = 64 << 10;
	uint64_t place = free_place_near(now.mappings(), near, size);
	while (!place && size > SMALL_REGION_BYTES) {
		size = size / 2 & -PAGE_BYTES;
		place = free_place_near(now.mappings(), near, size);
	}
	auto region = place ? StubRegion::map(pause.mapper(), owner_, {place, place + size})
			    : fail("no address within reach of its jump is free");
	if (!region) {
		no_room_ = {{near, near + NEIGHBOURHOOD}, region.error()};
		return region.error();
	}
	region->set_tid_offset(tid_offset_);
	return regions_.emplace_back(std::make_shared<Region>(std::move(*region))).get();
}

// It leaves the process stopped, unless no thread can run the window yet.
Result<bool> PatchedProcess::is_in_the_way(Pause &pause, const Change &change)
{
	const JumpWindow &window = change.patch->window;
	if (const LibraryOsGuard *guard = change.jump ? guard_of(window) : nullptr)
		NEE_CHECK(guard->hold_at_rest(pause));
	if (change.patch->jump) {
		NEE_CHECK(pause.hold());
		return !change.jump && window.relay &&
		       NEE_TRY(pause.may_resume_in({window.relay, window.relay + 1}));
	}
	if (window.unrun && change.semaphores.empty())
		return false;

	if (const auto old_end = old_ends_.upper_bound(window.start);
	    old_end != old_ends_.end() && *old_end < window.end) {
		if (window.spare.size() && NEE_TRY(pause.may_resume_in(window.spare)))
			return true;
		for (const auto &region : regions_) {
			if (NEE_TRY(pause.may_resume_in(region->block().range())))
				return true;
		}
	}
	return pause.may_resume_in({window.start + 1, window.end});
}

Status PatchedProcess::apply(Pause &pause, const Change &change)
{
	Patch &patch = *change.patch;
	if (patch.jump && !is_left_in_code(pause, patch.window, *patch.jump)) {
		patch.jump.reset();
		exposed_.erase(patch.window.start);
		return fail("its code has changed since it was examined");
	}
	if (!change.jump)
		return take_out(pause, patch);
	if (patch.jump && !is_in_place(pause.reader(), *patch.jump))
		return Error{"another tool has put a uprobe on its jump", EBUSY};
	return write_jump(pause, change);
}

Status PatchedProcess::write_jump(Pause &pause, const Change &change)
{
	Patch &patch = *change.patch;
	const Jump &jump = *change.jump;
	if (!patch.jump) {
		NEE_CHECK(check_code(pause.reader(), patch.window.start, patch.window.code));
		NEE_CHECK(check_code(pause.reader(), patch.window.relay, patch.window.relay_code));
	}
	if (LibraryOsGuard *guard = guard_of(patch.window)) {
		// The same image may have been loaded there again, since the stub was written.
		const auto room = rooms_.find(patch.window.spare.start);
		if (room == rooms_.end() || !room->second->is_intact(pause.reader()))
			return fail("its code has changed since it was examined");
		NEE_CHECK(guard->note(jump.start));
		NEE_CHECK(guard->note(jump.relay));
	}
	for (const uint64_t semaphore : change.semaphores)
		NEE_CHECK(pause.add_to_semaphore(semaphore, 1));
	NEE_CHECK(pause.write(jump.to_stub().address, jump.to_stub().bytes));
	if (jump.relay.address && !patch.jump)
		NEE_CHECK(pause.write(jump.start.address, jump.start.bytes));
	patch.jump = jump;
	if (const JumpWindow &window = patch.window; window.exposed)
		exposed_[window.start] =
			(window.keeps_first_byte ? window.code : jump.start.bytes).front();
	for (const uint64_t semaphore : std::exchange(patch.raised, change.semaphores))
		NEE_CHECK(pause.add_to_semaphore(semaphore, -1));
	return {};
}

// A thread may stand at the relay, and without stopping the process there is no telling.
Status PatchedProcess::withdraw(Pause &pause, uint64_t site)
{
	if (Patch *patch = patch_of(pause, site); patch && patch->jump)
		NEE_CHECK(take_out(pause, *patch, false));
	leave(site);
	return {};
}

Status PatchedProcess::take_out(Pause &pause, Patch &patch, bool with_relay)
{
	const auto jump = *patch.jump;
	const std::vector<uint64_t> raised = patch.raised;
	const Overwrite ours =
		is_in_place(pause.reader(), jump) ? jump.start : jump.start.past(jump.window.start);
	NEE_CHECK(pause.write(ours.address, ours.original));
	old_ends_.insert(patch.window.end);
	forget(patch);
	// The site has gone, so there is nobody to tell if these fail.
	if (with_relay)
		(void)pause.write(jump.relay.address, jump.relay.original);
	for (const uint64_t semaphore : raised)
		(void)pause.add_to_semaphore(semaphore, -1);
	return {};
}

} // namespace nee
