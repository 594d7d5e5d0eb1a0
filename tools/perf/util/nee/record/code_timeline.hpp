/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_CODE_TIMELINE_HPP
#define PERF_NEE_RECORD_CODE_TIMELINE_HPP

#include <unordered_map>
#include <vector>

#include "nee/base/address_map.hpp"
#include "nee/probe/code_log.hpp"

namespace nee {

// Replays a log, which must outlive it, to tell what nested code stood where.
//
// A change is only known to lie between two scans of the process. Code that came
// to free addresses counts from the earlier scan, so that its first samples are
// named. Code that replaced other code counts from the later one, by when a probe
// on the old code had stopped firing and one on the new had yet to be armed.
class CodeTimeline {
public:
	struct Placed {
		const CodeUnit *unit;
		uint64_t found; // the time of the later scan
		const CodeRecord *load;
	};

	explicit CodeTimeline(const CodeLog &log);

	// The time must not decrease.
	void advance_to(uint64_t time);
	const Placed *find(pid_t pid, uint64_t address) const;
	void forget(pid_t pid) { processes_.erase(pid); }

private:
	struct Step {
		uint64_t time;
		const CodeRecord *record;
		bool early; // at the earlier scan, and so only for free addresses
	};

	void apply(const Step &step);

	std::vector<Step> steps_;
	size_t next_ = 0;
	std::unordered_map<pid_t, AddressMap<Placed>> processes_;
};

} // namespace nee

#endif
