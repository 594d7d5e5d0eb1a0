/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Arms some of a probe's sites in one process. Each gets a stub that counts, times or streams, as
 * the probe's Yield asks. A function is timed by its stubs only if all its sites are jumps;
 * otherwise those that are stream their hits, for the tool to pair with the others'.
 */
#ifndef PERF_NEE_BACKEND_JUMP_SITE_BATCH_HPP
#define PERF_NEE_BACKEND_JUMP_SITE_BATCH_HPP

#include <set>

#include "nee/backend/jump/jump_targets.hpp"
#include "nee/backend/jump/stores/call_timers.hpp"
#include "nee/backend/jump/stores/hit_ring.hpp"
#include "nee/backend/jump/stores/probe_stores.hpp"

namespace nee {

struct JumpProbe {
	JumpTargets &targets;
	const SetOptions options;
	const uint64_t salt; // as in StubSite
	ProbeStores stores;
	bool reads_by_system_call = false; // at some site
};

struct JumpSite {
	enum class Job {
		Count,
		Time,
		Stream
	};

	SiteRequest request;
	Expression statements; // the probe's filter, and then its own
	Job job{};
	bool in_enclave = false;
};

// By CallEnd::function, each with the store that holds it.
using FunctionTimers =
	std::map<uint64_t, std::pair<std::shared_ptr<CallTimers>, CallTimers::Timer>>;

// A probe's sites in one process, and the stores in which its next ones go.
struct ProcessSites {
	std::map<uint64_t, std::shared_ptr<const JumpSite>> armed;
	std::map<uint64_t, Error> refused; // they stay with the back end that took them
	std::set<uint64_t> overwritten;	   // as the latest check found
	uint64_t mappings_version = 0;
	unsigned hazards_version = 0; // for which the armed sites have been checked
	std::shared_ptr<HitCounters> counters;
	std::shared_ptr<CallTimers> timers;
	std::shared_ptr<HitRing> ring;
	uid_t ring_user = 0;	       // who may read it
	FunctionTimers lasting_timers; // of functions with versions, which come in several batches
};

// The user whose files the process can open now; nothing if it has gone.
std::optional<uid_t> present_user(const Process &process);

class SiteBatch {
public:
	SiteBatch(JumpProbe &probe, const Process &process, ProcessSites &sites);

	bool is_armed(uint64_t address);
	bool is_readable(uint64_t address);
	// For a site that is armed: fails if the process has become one in which it is not safe.
	Status check_hazards(const JumpSite &site);
	// `outcome` is set by arm(), and must start as a success. A site that is armed just so
	// already is left alone.
	void add(const SiteRequest &request, Status &outcome);
	void add(std::shared_ptr<const JumpSite> site, Status &outcome);
	void arm();

private:
	struct Wanted {
		std::shared_ptr<const JumpSite> site;
		Status *outcome;
	};

	template <typename Step>
	void for_each_left(const Step &step);
	Status check(const JumpSite &site) const;
	Status provide(const JumpSite &site);
	WindowLimits limits_for(const JumpSite &site);
	Status place(const JumpSite &site);
	std::vector<Wanted> stream_where_untimeable();
	void keep_functions_whole();
	void write();
	Status provide_stores();
	StubAction action_for(const std::shared_ptr<const JumpSite> &site,
			      const FunctionTimers &timers);

	JumpProbe &probe_;
	Pause pause_;
	PatchedProcess &patched_;
	ProcessHazards &hazards_;
	ProcessSites &sites_;
	mutable std::map<uint64_t, Status> private_enclaves_; // by mapping
	std::optional<Status> guarded_;			      // by a LibraryOsGuard
	std::vector<Wanted> wanted_;
	const Timing *timing_ = nullptr; // if any site is timed by its stubs
	std::map<std::tuple<bool, bool, bool, bool>, Status> provided_; // by StubNeeds
};

} // namespace nee

#endif
