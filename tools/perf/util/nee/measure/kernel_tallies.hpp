/* SPDX-License-Identifier: GPL-2.0 */
/*
 * --by and --latency, summed up in the kernel. A BPF program on each tracepoint or probe adds its
 * hits to a map by key, and a pair on the two ends of a system call adds its durations. The map
 * only grows, so the rows of an interval are the difference of two readings.
 */
#ifndef PERF_NEE_MEASURE_KERNEL_TALLIES_HPP
#define PERF_NEE_MEASURE_KERNEL_TALLIES_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/measure/group_key.hpp"
#include "nee/measure/measurement.hpp"

namespace nee {

// Add the events, call load(), and then open the session.
class KernelTallies final : public Measurement {
public:
	explicit KernelTallies(Breakdown breakdown) : breakdown_(std::move(breakdown)) {}

	// Takes all of a run's probes, or none.
	Status add_probe(EventSpec &event);
	// Takes the tracepoints that it can key or time, and appends the rest to `others`.
	Status add_perf_events(const EventSpec &event, std::vector<EventSpec> &others);
	bool empty() const { return events_.empty(); }
	bool times_any() const;
	// Creates the map, and gives a program to each of the `probes` that were added.
	Status load(std::vector<EventSpec> &probes);

	Status start(Session &session, const Target &target) override;
	Status take_rows(Report &report) override;

private:
	struct TalliedEvent {
		std::string name;
		GroupKey key;
		std::optional<Tracepoint> entry = {}; // unless it is a probe
		std::optional<Tracepoint> exit = {};  // if it is timed
		const Event *probe = nullptr;
		std::vector<Fd> programs = {};
		Aggregate reported = {}; // by the last take_rows()
		uint64_t reported_misses = 0;
	};

	Status add_tracepoint(const PerfEvent &event, const std::string &filter);
	Status attach_tracepoint(size_t index);
	EventRows rows_since(TalliedEvent &event, Aggregate now, uint64_t span_ns) const;

	Breakdown breakdown_;
	std::vector<TalliedEvent> events_;
	std::vector<AggregatedSource> sources_; // parallel to events_
	std::optional<Aggregator> aggregator_;
	std::vector<Fd> links_;
};

} // namespace nee

#endif
