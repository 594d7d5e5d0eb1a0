/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_AGGREGATION_HPP
#define PERF_NEE_MEASURE_AGGREGATION_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/measure/group_key.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// A probe or a tracepoint that is counted by a key, or a system call that is timed.
struct AggregatedEvent {
	std::string name;
	GroupKey key;
	std::optional<Tracepoint> entry;
	std::optional<Tracepoint> exit; // if it is timed
	size_t probe = 0;		// without an entry: its index in the session's events
	std::vector<Fd> programs = {};
};

// Events that the kernel sums up. Call plan(), open a session, attach(), and read().
class Aggregation {
public:
	// `capacity` bounds the keys of all events together, with each bucket of a
	// histogram as one, and also the calls in progress.
	static Result<Aggregation> plan(const std::vector<EventSpec> &events,
					const std::vector<std::string> &key, bool latency,
					uint32_t capacity);

	// The events that it cannot take, which are left to be counted plainly.
	const std::vector<EventSpec> &others() const { return others_; }
	// Those, and then its probes.
	std::vector<EventSpec> session_events() const;

	// Tracepoints count from now on, or from exec for a launched command.
	Status attach(const Target &target, pid_t pid);
	const std::vector<AggregatedEvent> &events() const { return events_; }
	// In the order of events().
	Result<std::vector<Aggregate>> read() const { return aggregator_->read(); }

private:
	Status add_probe(EventSpec event);
	Status add_perf_events(const EventSpec &event);
	Status add_tracepoint(const PerfEvent &event, const std::string &filter);
	Status attach_tracepoint(size_t index);

	std::vector<std::string> key_;
	bool latency_ = false;
	std::vector<EventSpec> others_;
	std::vector<EventSpec> probes_;
	std::vector<AggregatedEvent> events_;
	std::vector<AggregatedSource> sources_;
	std::optional<Aggregator> aggregator_;
	std::vector<Fd> links_;
};

} // namespace nee

#endif
