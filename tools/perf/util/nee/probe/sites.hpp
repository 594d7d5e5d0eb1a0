/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_SITES_HPP
#define PERF_NEE_PROBE_SITES_HPP

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "nee/probe/probe.hpp"

namespace nee {

// The circumstances of a look at a process.
struct Occasion {
	static constexpr Range EVERYWHERE{0, UINT64_MAX};

	Range safe;		 // no call that should count has run here yet
	uint64_t since = 0;	 // when none of the new code was there yet
	bool files_held = false; // a thread is held whenever it maps a file
	bool forked = false;	 // the sites were the parent's until now
};

// Keeps one probe armed on what it matches in one program.
class Sites {
public:
	explicit Sites(Probe &probe) : probe_(&probe) {}

	void update(const ProcessCode &code, const std::vector<CodeChange> &changes,
		    const Occasion &occasion);
	// Has the kernel count the sites that were overwritten while their code was alive.
	void verify(const Process &process);
	// What is new to say about the flags of the runtimes that were probed.
	std::vector<std::string> take_advice() { return std::exchange(advice_, {}); }

private:
	enum class State {
		Waiting,
		Armed,
		Dropped
	};

	struct Candidate : Match {
		CodeRef unit;
		State state{State::Waiting};
		// Generated code is freed without notice. These tell if it is still there.
		std::string first_bytes;
		std::vector<SiteRequest> requests; // once planned; only those armed, once Armed
	};
	using Candidates = std::vector<Candidate *>;

	Candidates apply(const Process &process, const std::vector<CodeChange> &changes,
			 const Occasion &occasion);
	void add_all_due(Candidates &due, const Occasion &occasion);
	bool is_live_code(const Process &process, Candidate &candidate);
	void keep_closest(Candidates &live);
	bool can_arm(const ProcessCode &code, Candidate &candidate);
	void release(Candidate &candidate);
	void remove_released(const Process &process, const Candidates &wanted);
	void arm(const Process &process, const Candidates &wanted, const Occasion &occasion);
	void update_address(const ProcessCode &code, const Occasion &occasion);
	std::vector<Status> add(const Process &process, const std::vector<SiteRequest> &requests);
	void note_refusal(const std::string &place, const Error &error);
	void note_late(uint64_t since);
	void note_unit(const Process &process, const CodeUnit &unit, bool late, uint64_t since);

	Probe *probe_;
	std::unordered_map<const CodeUnit *, std::vector<Candidate>> candidates_;
	std::unordered_map<uint64_t, unsigned> users_; // armed candidates, by address
	std::vector<uint64_t> released_;
	std::set<std::pair<const CodeSource *, bool>> advised_; // and whether it was late
	std::vector<std::string> advice_;
	bool literal_ = false;
	uint64_t mappings_version_ = 0;
	State address_state_ = State::Waiting;
};

} // namespace nee

#endif
