/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program that copies probed code to another address copies the probe's jump or breakpoint
 * with it, and would die there. Such a copy has to be made executable, at which the thread is
 * held. So that memory is searched for the patched bytes, and they are put back as they were.
 */
#ifndef PERF_NEE_PROBE_COPIED_SITES_HPP
#define PERF_NEE_PROBE_COPIED_SITES_HPP

#include <bitset>
#include <map>
#include <string>
#include <vector>

#include "nee/probe/sites.hpp"

namespace nee {

// For one process.
class CopiedSites {
public:
	// `fresh` has just become executable, and the thread that did that is held.
	void heal(const Process &process, const std::vector<Sites> &sites, const Range &fresh);
	// Marks the probes of the copies that have not replaced their originals. Unless this is
	// the `last` call, a new copy is given time to do that.
	void report(bool last);

private:
	struct Patch {
		uint64_t address;
		std::string original;
		std::vector<Probe *> probes;
	};
	struct Copy {
		uint64_t found_at;
		std::vector<Probe *> probes;
	};

	void learn(const Process &process, const std::vector<Sites> &sites);
	void learn_page(const Process &process, const std::vector<Sites> &sites, uint64_t page);
	void heal_part(const Process &process, const Range &part);

	std::vector<uint64_t> known_sites_;		    // from which `patches_` was made
	std::map<std::string, Patch, std::less<>> patches_; // by their bytes and those after them
	std::bitset<256> first_bytes_;			    // of those keys
	std::map<uint64_t, Copy> copies_;		    // not yet reported, by the original
};

} // namespace nee

#endif
