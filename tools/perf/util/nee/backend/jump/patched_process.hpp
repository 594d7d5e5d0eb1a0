/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This run's jumps in one process. A window has one stub, which runs the displaced instructions
 * with the actions of all its sites between them, for any number of probes. When those change,
 * a new stub is made and the jump is pointed at it.
 *
 * To arm sites, place() each, attach() an action to it, and commit() them all.
 */
#ifndef PERF_NEE_BACKEND_JUMP_PATCHED_PROCESS_HPP
#define PERF_NEE_BACKEND_JUMP_PATCHED_PROCESS_HPP

#include <map>
#include <set>

#include "nee/arch/x86_64/stubs/stub_body.hpp"
#include "nee/backend/jump/enclave/enclave_room.hpp"
#include "nee/backend/jump/foreign_jumps.hpp"
#include "nee/backend/jump/pause.hpp"
#include "nee/backend/jump/stub_region.hpp"

namespace nee {

// What one user of a site wants done at each hit. The site that it is given says only where.
struct StubAction {
	std::function<void(arch::Emitter &, arch::StubSite)> emit;
	uint64_t semaphore = 0;
	std::string body = {}; // in an enclave: what `emit` calls, at the site's `routines`
	// Unlike a hook or a guard, a probe is armed anew in a child that lacks it.
	bool is_probe = false;
};

class PatchedProcess {
public:
	// Tells those who share a site apart.
	using User = const void *;
	using Refusals = std::map<uint64_t, Error>; // by site

	// As in JumpWindow.
	struct Placement {
		uint64_t window;
		uint64_t point;
		uint32_t pushed;
		uint32_t changed;
		uint32_t stack_room;
	};

	PatchedProcess(const Owner &owner, bool may_span) : owner_(owner), may_span_(may_span) {}
	// Leaves out whatever was done to the parent after the fork.
	PatchedProcess fork(const Process &child) const;
	void scan(const Process &process);

	// It sets the limits' `is_taken`. A site that has a place already keeps it, and is refused
	// if what it needs has changed there.
	Result<Placement> place(Pause &pause, uint64_t site, const WindowFinder &finder,
				WindowLimits limits);
	void attach(uint64_t site, User owner, StubAction action);
	void detach(uint64_t site, User user);
	// The sites that it returns have no jump. Places that nobody attached to are given up.
	Refusals commit(Pause &pause);
	// Whether the user's action is still reached, which it is not if the code has been
	// replaced.
	bool is_armed(Pause &pause, uint64_t site, User user);

	// Takes out the site's jump, for all its users, while someone else has the process stopped.
	Status withdraw(Pause &pause, uint64_t site);

	// The sites whose jumps it has taken out, since a uprobe had come on them.
	const std::set<uint64_t> &evicted() const { return evicted_; }

	// As in Backend. It leaves the address.
	Status make_way(const Process &process, uint64_t address, bool patches);
	// No window is put on an address that is left to another back end.
	void leave(uint64_t address) { left_.insert(address); }
	bool is_left(uint64_t address) const { return left_.count(address); }
	void take_back(uint64_t address)
	{
		left_.erase(address);
		evicted_.erase(address);
	}
	// Makes a copy of the process's memory what it would be without any run's jumps.
	void undo_in(uint64_t start, char *copy, size_t size) const;

	// Every later jump in its enclave depends on it.
	void set_guard(std::shared_ptr<LibraryOsGuard> guard) { guard_ = std::move(guard); }
	void set_tid_offset(uint32_t offset);
	bool has_stubs() const { return !regions_.empty() || !rooms_.empty(); }

private:
	struct Patch {
		JumpWindow window;
		std::map<std::pair<uint64_t, User>, StubAction> actions = {}; // by site
		std::vector<uint64_t> sites = {};  // all that are placed in it
		std::optional<Jump> jump = {};	   // once it is written
		std::vector<uint64_t> raised = {}; // semaphores
	};
	// A stub's hooks and guards, without its probes.
	struct Hooks {
		Patch kept;
		std::map<uint64_t, Placement> placements; // by site
	};
	// With what is needed to know a jump into it, in any process that shares it.
	struct Region : StubRegion {
		explicit Region(StubRegion stubs) : StubRegion(std::move(stubs)) {}

		// Each site, with the end of each instruction that has led from it to a stub.
		std::set<std::pair<uint64_t, uint64_t>> jump_ends;
		std::map<uint64_t, Hooks> hooks; // by stub
	};
	// A stub that is ready for its jump.
	struct Change {
		Patch *patch;
		std::optional<Jump> jump; // none to take the jump out
		std::vector<uint64_t> semaphores;
	};

	Patch *patch_over(Pause &pause, const Range &range);
	Patch *patch_of(Pause &pause, uint64_t site);
	void look_for_uprobes(const Process &process);
	bool is_taken(Pause &pause, const Range &range, bool by_own_patch);
	Result<Placement> find_place(Pause &pause, uint64_t site, const WindowFinder &finder,
				     WindowLimits &limits);
	Result<Placement> place_in(Patch &patch, uint64_t site, const JumpWindow &wanted);
	void forget(Patch &patch);

	using RoutineFinder = std::function<Result<uint64_t>(const StubAction &)>;

	Result<std::string> stub_for(const Patch &patch, uint64_t address,
				     const RoutineFinder &routines_of) const;
	Result<std::string> stub_for(const Patch &patch, uint64_t address, uint64_t routines) const;
	LibraryOsGuard *guard_of(const JumpWindow &window) const;
	Result<Change> prepare_in_enclave(Pause &pause, Patch &patch);
	Result<Change> prepare(Pause &pause, Patch &patch, size_t more);
	Result<Region *> map_region(Pause &pause, uint64_t near, uint64_t size);
	Result<bool> is_in_the_way(Pause &pause, const Change &change);
	Status apply(Pause &pause, const Change &change);
	Status write_jump(Pause &pause, const Change &change);
	Status take_out(Pause &pause, Patch &patch, bool with_relay = true);

	void remember(Region &region, const Patch &patch, const Jump &jump) const;
	Status disarm_strays(Pause &pause, uint64_t site);
	Status disarm(Pause &pause, const Region &region, const std::vector<JournalEntry> &entries);

	Owner owner_;
	bool may_span_; // as in WindowLimits
	bool is_child_ = false;
	uint64_t mappings_version_ = 0;
	uint32_t tid_offset_ = 0;
	std::vector<std::shared_ptr<Region>> regions_;
	std::map<uint64_t, std::shared_ptr<EnclaveRoom>> rooms_; // by address
	std::map<uint64_t, Patch> patches_;			 // by window
	std::map<uint64_t, uint64_t> relays_;			 // to their windows
	std::map<uint64_t, Placement> placements_;		 // by site
	std::set<uint64_t> changed_;				 // windows
	std::set<uint64_t> left_;				 // the sites of other back ends
	std::map<uint64_t, char> exposed_; // windows, and the first byte that each should have
	std::set<uint64_t> evicted_;
	uint64_t next_look_ = 0; // for uprobes
	// A thread in the stub of a window that has gone still comes back to that window's end.
	std::set<uint64_t> old_ends_;
	std::optional<std::pair<Range, Error>> no_room_; // for stubs, during one commit()
	std::shared_ptr<LibraryOsGuard> guard_;
	ForeignJumps foreign_;
};

} // namespace nee

#endif
