/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_COUNTERS_HPP
#define PERF_NEE_MEASURE_COUNTERS_HPP

#include <functional>
#include <string>
#include <vector>

#include "nee/backend/event_opener.hpp"
#include "nee/probe/session.hpp"

namespace nee {

// One event, counted over a whole target.
struct Counter {
	std::string name;
	std::string unit = {};
	double scale = 1;
	const Event *event = nullptr; // that it came from
	bool is_probe = false;
	bool supported = true;
	bool stops_in_enclaves = false;
};

// Probes and perf's own events, side by side.
class Counters {
public:
	// They count from now on, or from exec for a launched command.
	static Result<Counters> open(const Session &session, const Target &target,
				     const std::vector<const Event *> &events);

	const std::vector<Counter> &list() const { return counters_; }
	// The totals so far, in the order of list().
	Result<std::vector<Reading>> read() const;
	uint64_t elapsed_ns() const { return monotonic_ns() - start_; }

private:
	using Total = std::function<Result<uint64_t>()>;

	// Where a counter's reading comes from: one of perf's events, or else a total.
	struct Source {
		TargetEventRef event;
		Total total{};
		uint64_t at_start = 0;
	};

	void add_total(const Event *event, Total total);
	Result<Reading> read(const Source &source, const Reading &clock) const;

	std::vector<Counter> counters_;
	std::vector<Source> sources_; // one for each counter
	TargetEventRef clock_; // how long the target has run; if null, the elapsed time stands in
	uint64_t start_ = 0;
};

} // namespace nee

#endif
