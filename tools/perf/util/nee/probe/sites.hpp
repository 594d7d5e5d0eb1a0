/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps one probe armed on what it matches in one process, as code comes and goes. Each match
 * is a candidate, which waits until its code is executable, is then planned and armed, and is
 * dropped when its code dies. Aliases share their sites, so each address has a count of users.
 */
#ifndef PERF_NEE_PROBE_SITES_HPP
#define PERF_NEE_PROBE_SITES_HPP

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "nee/env/runtimes/function_guard.hpp"
#include "nee/probe/probe.hpp"

namespace nee {

struct Caveat;

// Why a process is being scanned, which decides whether a new site is in time for every call.
struct ScanReason {
	Range held;		 // no call that should count has run here yet
	uint64_t since = 0;	 // when none of the new code was there yet
	bool files_held = false; // a thread is held whenever it maps a file
	bool forked = false;	 // the sites were the parent's until now
};

class Sites {
public:
	explicit Sites(Probe &probe) : probe_(&probe) {}

	Probe &probe() const { return *probe_; }
	void update(const ProcessCode &code, const std::vector<CodeChange> &changes,
		    const ScanReason &reason);
	// Has the back ends count the sites that were overwritten while their code was alive.
	void verify(const ProcessCode &code);
	bool armed_in(const Range &addresses) const;
	// The sites that are not in generated code, in order.
	std::vector<uint64_t> armed_in_images() const;
	// Whether it has sites, and none is in generated code.
	bool armed_only_in_images() const;

private:
	enum class State {
		Waiting,
		Armed,
		Dropped
	};

	struct Candidate : Match {
		CodeRef unit;
		State state{State::Waiting};
		bool checked = false;
		FunctionGuard guard = {};
		std::vector<SiteRequest> requests =
			{}; // once planned; only those armed, once Armed
	};

	using Candidates = std::vector<Candidate *>;

	Candidates apply(const ProcessCode &code, const std::vector<CodeChange> &changes,
			 const ScanReason &reason);
	Candidates all_due(const ScanReason &reason);
	bool is_live_code(const ProcessCode &code, Candidate &candidate, const ScanReason &reason);
	void prefer_literal_matches(Candidates &live);
	bool plan(const ProcessCode &code, Candidate &candidate);
	void release(Candidate &candidate);
	void remove_dead(const ProcessCode &code);
	void remove_released(const Process &process, const Candidates &wanted);
	void arm(const ProcessCode &code, const Candidates &wanted, const ScanReason &reason);
	void update_address(const ProcessCode &code, const ScanReason &reason);
	std::vector<Status> add(const Process &process, const std::vector<SiteRequest> &requests);
	void note_refusal(const Candidate &candidate, uint64_t address, const Error &error);
	void release_dead(const ProcessCode &code, Candidate &candidate);
	void note_caveats(const std::vector<Caveat> &caveats, size_t function);
	void note_unit(const ProcessCode &code, const Candidate &candidate, bool late,
		       uint64_t since);
	size_t function_of(const Candidate &candidate) const;

	Probe *probe_;
	std::unordered_map<const CodeUnit *, std::vector<Candidate>> candidates_;
	std::map<uint64_t, unsigned> users_; // armed candidates, by address
	std::vector<uint64_t> released_;     // addresses that have lost their last user
	bool has_literal_match_ = false;
	uint64_t mappings_version_ = 0;

	// A bare address has no candidates.
	State address_state_ = State::Waiting;
	SiteRequest address_request_;
	std::string address_code_; // its bytes when it was armed
};

} // namespace nee

#endif
