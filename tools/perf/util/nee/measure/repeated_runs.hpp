/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_REPEATED_RUNS_HPP
#define PERF_NEE_MEASURE_REPEATED_RUNS_HPP

#include <map>
#include <string>
#include <vector>

#include "nee/measure/report.hpp"

namespace nee {

// Combines the reports of the runs of -r. A count becomes the mean of the runs, and is zero for
// a run that lacks its key. Durations, and the figures of calls, are pooled over all runs.
// A row is inexact if it was in any run.
class RepeatedRuns {
public:
	void add(Report run);
	// Returns the combined report, and starts afresh.
	Report take();

private:
	struct Event {
		std::map<std::string, size_t> row_of_key;
		std::string inexact; // the first cause that any of its rows had
	};

	Report total_;
	std::vector<Event> events_; // parallel to total_.events
};

} // namespace nee

#endif
