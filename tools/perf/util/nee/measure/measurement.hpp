/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_MEASUREMENT_HPP
#define PERF_NEE_MEASURE_MEASUREMENT_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/measure/report.hpp"
#include "nee/probe/session.hpp"

namespace nee {

// One way of measuring some of a run's events. It is made before the session is opened, serves
// that one run, and is destroyed before the session.
class Measurement {
public:
	virtual ~Measurement() = default;

	// Measures from now on, or from exec for a launched command.
	virtual Status start(Session &session, const Target &target) = 0;
	// Called once the session has run, before the last take_rows().
	virtual Status stop() { return {}; }
	// Appends the rows of what has happened since the last call, `report.span_ns` ago.
	virtual Status take_rows(Report &report) = 0;
	// A failure that is reported only after the last rows have been printed.
	virtual Status check() const { return {}; }
};

// What --by and --latency ask for, beyond a count.
struct Breakdown {
	std::vector<std::string> key; // the names in --by
	bool latency = false;
	uint32_t capacity = 0; // the most keys, of all events together

	bool has_symbol() const;
	bool is_symbol_only() const { return key.size() == 1 && has_symbol(); }
};

// The measurements of one run, in the order of their rows.
struct StatPlan {
	// Gives each event to the measurement that can do what is asked of it.
	static Result<StatPlan> make(const Target &target, std::vector<EventSpec> events,
				     const Breakdown &breakdown);

	std::vector<EventSpec> events; // to open the session with
	std::vector<std::unique_ptr<Measurement>> measurements;
};

// The session's events that are probes, in order.
std::vector<const Event *> probes_of(const Session &session);
// Makes a row say whether its probe was armed, and whether it is exact. It takes the probe's
// marks, so call it once a report.
void add_probe_state(CountRow &row, const Event &probe);

} // namespace nee

#endif
