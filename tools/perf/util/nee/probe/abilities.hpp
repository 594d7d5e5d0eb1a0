/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_ABILITIES_HPP
#define PERF_NEE_PROBE_ABILITIES_HPP

#include <string>
#include <vector>

namespace nee {

// Something that this user can or cannot do on this machine.
struct Ability {
	const char *name;
	const char *purpose;
	std::string obstacle; // empty if it can be done
	std::string remedy;   // the one step that removes the obstacle
};

// Finds each out by trying it on this process. Changes nothing.
std::vector<Ability> try_abilities();

} // namespace nee

#endif
