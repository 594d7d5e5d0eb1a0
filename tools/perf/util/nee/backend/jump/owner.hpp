/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that jump probes map into a target is in memfds, whose names say which run of the tool
 * owns them. So /proc/PID/maps is enough to find what a run has left there, in any descendant.
 */
#ifndef PERF_NEE_BACKEND_JUMP_OWNER_HPP
#define PERF_NEE_BACKEND_JUMP_OWNER_HPP

#include <string>
#include <vector>

#include "nee/target/process.hpp"

namespace nee {

// The purpose of a region of stubs, which is also how a profile shows time spent there.
constexpr char STUBS[] = "stubs";
// That of a LibraryOsGuard's table.
constexpr char ORIGINALS[] = "originals";

struct Owner {
	pid_t pid = 0;
	uint64_t start_ticks = 0;
	uint64_t pid_namespace = 0;

	static Owner this_process();
	// One in another pid namespace is taken to be.
	bool is_alive() const;
	bool operator==(const Owner &other) const;

	// For a memfd.
	std::string name_for(const char *purpose) const;
	// For one that goes with scratch memory, which is private and has no name of its own.
	std::string name_beside(const Range &scratch) const;
	// For the journal of an EnclaveRoom, which runs from `start` to the end of that page.
	std::string name_for_room(uint64_t start) const;
};

struct OwnedMapping : Range {
	Owner owner{};
	Range stubs{}; // those of its journal, if it has one: itself, or an EnclaveRoom
	Range scratch{};
	bool has_originals = false;

	bool has_stubs() const { return stubs.size(); }
	bool is_for_enclave() const { return has_stubs() && stubs.start != start; }
};

bool is_stub_region(std::string_view path);
std::vector<OwnedMapping> owned_mappings(const Process &process);

} // namespace nee

#endif
