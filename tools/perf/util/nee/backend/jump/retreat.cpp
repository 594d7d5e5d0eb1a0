// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/retreat.hpp"

#include "nee/expr/statements.hpp"

namespace nee {
namespace {

using Causes = std::map<uint64_t, Error>; // by site

// A debugger may put a breakpoint on any instruction, which inside a jump would send the thread
// astray. It does that only as it resumes the process.
Causes withdraw_all(PatchedProcess &patched, const Process &process, const ProcessSites &sites)
{
	Causes causes{};
	Pause pause(process);
	for (const auto &[address, site] : sites.armed) {
		if (patched.withdraw(pause, address))
			causes.emplace(address, fail("a debugger has the process"));
	}
	return causes;
}

// One back end must have both ends of a timed call, and all the sites that share a mark.
Causes evicted_sites(const PatchedProcess &patched, const ProcessSites &sites)
{
	const Error cause = fail("another tool has put a uprobe on its jump");
	Causes causes{};
	std::set<uint64_t> functions;
	for (const uint64_t address : patched.evicted()) {
		if (const auto site = sites.armed.find(address); site != sites.armed.end()) {
			causes.emplace(address, cause);
			if (site->second->job == JumpSite::Job::Time ||
			    uses_marks(site->second->statements))
				functions.insert(site->second->request.call.function);
		}
	}
	if (functions.empty())
		return causes;
	for (const auto &[address, site] : sites.armed) {
		if (functions.count(site->request.call.function))
			causes.emplace(address, cause);
	}
	return causes;
}

void add_endangered(JumpProbe &probe, const Process &process, ProcessSites &sites, Causes &causes)
{
	const unsigned version = probe.targets.of(process).hazards.version(process);
	if (std::exchange(sites.hazards_version, version) == version)
		return;
	SiteBatch batch(probe, process, sites);
	for (const auto &[address, site] : sites.armed) {
		if (const Status safe = batch.check_hazards(*site); !safe)
			causes.emplace(address, safe.error());
	}
}

} // namespace

Retreat retreat_from_dangers(JumpProbe &probe, const Process &process, ProcessSites &sites,
			     bool waits)
{
	JumpTarget &target = probe.targets.of(process);
	Retreat retreat{};
	Causes causes{};
	if (target.held_by_debugger) {
		causes = withdraw_all(target.patched, process, sites);
	} else {
		causes = evicted_sites(target.patched, sites);
		const bool stands_still = causes.empty() && waits;
		add_endangered(probe, process, sites, causes);
		if (causes.empty())
			return retreat;
		if (!stands_still || threads_of(process.pid()).size() > 1)
			retreat.why_hits_were_missed =
				"it ran on while a site changed back ends: " +
				causes.begin()->second.message;
		for (const auto &[address, cause] : causes)
			target.patched.detach(address, &probe);
		Pause pause(process);
		target.patched.commit(pause);
	}
	for (const auto &[address, cause] : causes) {
		target.patched.leave(address);
		sites.refused.emplace(address, cause);
		retreat.sites.push_back(sites.armed.extract(address).mapped()->request);
	}
	return retreat;
}

} // namespace nee
