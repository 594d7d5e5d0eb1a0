/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_LATE_HITS_HPP
#define PERF_NEE_MEASURE_LATE_HITS_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/measure/call_strings.hpp"

namespace nee {

// Counts the hits that the kernel's filters could not judge, for stat and record.
// See string_filter.hpp.
class LateHits {
public:
	struct Tally {
		const Event *event = nullptr; // that the tracepoint came from
		std::string name;
		uint64_t passed = 0;
		uint64_t undecided = 0;
	};

	// They count from now on, or from exec for a launched command.
	static Result<std::unique_ptr<LateHits>> open(Session &session, const Target &target);

	// Call it once the session has run.
	Status finish();
	// One for each tracepoint that has a filter on a string.
	std::vector<Tally> &tallies() { return tallies_; }

private:
	void take(const Hit &hit);

	std::unique_ptr<HitStream> stream_;    // null if there are no tallies
	std::unique_ptr<CallStrings> strings_; // null without BPF
	std::vector<Tally> tallies_;	       // by the stream's source
};

} // namespace nee

#endif
