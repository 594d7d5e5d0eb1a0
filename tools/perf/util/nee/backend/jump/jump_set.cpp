// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/jump_set.hpp"

#include <cerrno>
#include <cinttypes>

#include "nee/backend/jump/retreat.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

// Far apart for any two sets, and with the low bits clear, which choose a slot.
constexpr uint64_t SALT_STEP = 0x1e3779b97f400000;

class JumpSet final : public SiteSet {
public:
	JumpSet(JumpTargets &targets, const SetOptions &options, uint64_t number)
		: probe_{targets, options, number * SALT_STEP,
			 ProbeStores([&targets]() -> const Timing & { return targets.timing(); })}
	{
	}

	std::vector<Status> add(const Process &process,
				const std::vector<SiteRequest> &requests) override
	{
		std::vector<Status> outcomes(requests.size());
		SiteBatch batch(probe_, process, processes_[process.pid()]);
		for (size_t index = 0; index < requests.size(); index++)
			batch.add(requests[index], outcomes[index]);
		batch.arm();
		return outcomes;
	}

	void remove(const Process &process, const std::vector<uint64_t> &addresses) override
	{
		ProcessSites *sites = find(process.pid());
		if (!sites)
			return;
		PatchedProcess &patched = probe_.targets.of(process).patched;
		for (const uint64_t address : addresses) {
			sites->armed.erase(address);
			sites->refused.erase(address);
			overwritten_ -= sites->overwritten.erase(address);
			patched.detach(address, &probe_);
			patched.take_back(address);
		}
		Pause pause(process);
		patched.commit(pause);
	}

	void verify(const Process &process) override
	{
		ProcessSites *sites = find(process.pid());
		if (!sites || process.gone())
			return;
		SiteBatch batch(probe_, process, *sites);
		sites->overwritten.clear();
		for (auto site = sites->armed.begin(); site != sites->armed.end();) {
			const bool armed = batch.is_armed(site->first);
			// Code that cannot be read has not been replaced, but has gone.
			if (!armed && batch.is_readable(site->first))
				sites->overwritten.insert(site->first);
			site = armed ? std::next(site) : sites->armed.erase(site);
		}
		overwritten_ += sites->overwritten.size();
	}

	std::vector<SiteRequest> give_up(const Process &process, bool waits) override
	{
		ProcessSites *sites = find(process.pid());
		if (!sites || sites->armed.empty() || process.gone())
			return {};
		auto retreat = retreat_from_dangers(probe_, process, *sites, waits);
		if (missed_in_retreat_.empty())
			missed_in_retreat_ = std::move(retreat.why_hits_were_missed);
		return std::move(retreat.sites);
	}

	// The child has the jumps and the stores that its parent had at the fork.
	void fork(pid_t parent, const Process &child) override
	{
		probe_.targets.fork(parent, child);
		if (!find(parent))
			return;
		ProcessSites &sites = processes_[child.pid()] = *find(parent);
		sites.overwritten.clear();
		const auto keep_if_mapped = [&](auto &store) {
			if (store && !store->block().is_in(child))
				store = nullptr;
		};
		keep_if_mapped(sites.counters);
		keep_if_mapped(sites.timers);
		keep_if_mapped(sites.ring);
		if (!sites.timers)
			sites.lasting_timers.clear();
		if (sites.ring)
			sites.ring->add_writer(child);

		SiteBatch batch(probe_, child, sites);
		std::deque<Status> outcomes;
		for (const auto &[address, site] : sites.armed) {
			// Another thread may have loaded that code after the fork.
			const Mapping *mapping = child.mapping_at(address);
			if (mapping && mapping->executable && !batch.is_armed(address))
				batch.add(site, outcomes.emplace_back());
		}
		batch.arm();
		for (const Status &outcome : outcomes) {
			if (!outcome && outcome.error().code != ESRCH && unarmed_child_.empty())
				unarmed_child_ = format("child %d lacks a site: %s", child.pid(),
							outcome.error().message.c_str());
		}
	}

	void remap(const Process &process, const Range &) override
	{
		ProcessSites *sites = find(process.pid());
		if (!sites)
			return;
		note_confinement(process);
		if (sites->ring && processes_.size() > 1)
			keep_ring_private(process, *sites);
		if (process.gone() || sites->mappings_version == process.mappings_version())
			return;
		sites->mappings_version = process.mappings_version();
		for (auto site = sites->armed.begin(); site != sites->armed.end();)
			site = process.mapping_at(site->first) ? std::next(site)
							       : sites->armed.erase(site);
	}

	void exit(pid_t pid) override { processes_.erase(pid); }

	bool patches_code(pid_t pid) const override
	{
		const auto found = processes_.find(pid);
		return found != processes_.end() && !found->second.armed.empty();
	}

	Result<uint64_t> hits() const override { return probe_.stores.hits(); }
	SiteTallies take_tallies(bool last) override { return probe_.stores.take_tallies(last); }

	// Its hits never go through perf's rings.
	Status sample_hits(const std::shared_ptr<SampleOutlet> &, EventOpener *) override
	{
		return {};
	}
	uint64_t lost_samples() const override { return 0; }
	bool records_values() override { return true; }

	uint64_t drain(const std::function<void(const DirectHit &)> &take) override
	{
		return probe_.stores.drain(take);
	}

	void add_to(SetReport &report) const override
	{
		const HitStore::Mishaps mishaps = probe_.stores.mishaps();
		report.overwritten += overwritten_;
		if (!unarmed_child_.empty())
			report.inexact.push_back(unarmed_child_);
		if (!missed_in_retreat_.empty())
			report.inexact.push_back(missed_in_retreat_);
		report.unreadable += mishaps.unreadable;
		if (mishaps.scribbled)
			report.inexact.emplace_back(
				"the program wrote over the memory in which its hits were kept");
		else if (mishaps.missed)
			report.inexact.push_back(format(
				"%" PRIu64 " hits were missed: too many calls were in progress, "
				"or the program gave up the TSC",
				mishaps.missed));
		if (!shared_ring_.empty())
			report.warnings.push_back(shared_ring_);
		if (confined_)
			report.warnings.emplace_back(
				"the program confined itself with seccomp, after which jumps could read "
				"no memory; another --backend can");
	}

private:
	ProcessSites *find(pid_t pid)
	{
		const auto found = processes_.find(pid);
		return found == processes_.end() ? nullptr : &found->second;
	}

	void note_confinement(const Process &process)
	{
		const std::optional<Scratch> &scratch = probe_.targets.of(process).scratch;
		confined_ |=
			probe_.reads_by_system_call && scratch && !scratch->allows_system_calls();
	}

	// A server's worker that has given up root must not read what is traced in the others.
	void keep_ring_private(const Process &process, ProcessSites &sites)
	{
		const std::optional<uid_t> user = present_user(process);
		if (!user || *user == sites.ring_user)
			return;
		Pause pause(process);
		// It may have become another program since the scan began.
		const auto replace = [&]() -> Status {
			Process now = process;
			NEE_CHECK(pause.hold());
			now.reload_mappings();
			if (!sites.ring->block().is_in(now))
				return {};
			sites.ring = NEE_TRY(
				sites.ring->replace(pause.mapper(), probe_.targets.owner()));
			sites.ring->add_writer(process);
			probe_.stores.add(sites.ring);
			return {};
		};
		const Status replaced = replace();
		const int cause = replaced ? 0 : replaced.error().code;
		if (cause == EAGAIN)
			return;
		sites.ring_user = *user;
		if (!replaced && cause != ESRCH)
			shared_ring_ = format("pid %d has changed its user, and can still read the "
					      "hits of the others: %s",
					      process.pid(), replaced.error().message.c_str());
	}

	JumpProbe probe_;
	std::string shared_ring_; // a warning
	std::map<pid_t, ProcessSites> processes_;
	uint64_t overwritten_ = 0;
	std::string unarmed_child_; // why a site that came after a fork is not in the child
	std::string missed_in_retreat_;
	bool confined_ = false;
};

} // namespace

std::unique_ptr<SiteSet> create_jump_set(JumpTargets &targets, const SetOptions &options,
					 uint64_t number)
{
	return std::make_unique<JumpSet>(targets, options, number);
}

} // namespace nee
