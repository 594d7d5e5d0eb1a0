/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_COUNTERS_HPP
#define PERF_NEE_MEASURE_COUNTERS_HPP

#include <linux/perf_event.h>
#include <string>
#include <vector>

#include "nee/probe/session.hpp"

namespace nee {

struct Reading {
	uint64_t value = 0;
	uint64_t enabled = 0; // nanoseconds
	uint64_t running = 0;

	Reading operator-(const Reading &earlier) const
	{
		return {value - earlier.value, enabled - earlier.enabled,
			running - earlier.running};
	}
};

// One event, counted over a whole target.
struct Counter {
	std::string name;
	std::string unit;
	double scale = 1;
	size_t event = 0;  // which of the session's it came from
	size_t leader = 0; // which counter leads its group
	bool is_probe = false;
	bool is_duration = false;
	bool supported = true;
	std::string filter; // a tracepoint's
	perf_event_attr attr = {};
	std::optional<__u64> second_config; // of an event that is added to this one
	EnclaveEvents *evictions = nullptr; // where the count is, if no event has it
	const StockSites *stock = nullptr;  // a probe's sites that its event does not count
	uint64_t stock_before = 0;
	std::vector<int> cpus;
	std::vector<Fd> fds; // one for each thread or CPU
};

// Probes and perf's own events, side by side.
class Counters {
public:
	// They count from now on, or from exec for a launched command.
	static Result<Counters> open(const Session &session, const Target &target,
				     const std::vector<EventSpec> &events);

	const std::vector<Counter> &list() const { return counters_; }
	// The totals so far, in the order of list().
	Result<std::vector<Reading>> read() const;
	uint64_t elapsed_ns() const { return monotonic_ns() - start_; }

private:
	Status add_perf_events(const EventSpec &event, size_t index);
	void add_enclave_event(EnclaveEvents &source, const EventSpec &event, size_t index);
	Status open_on(const std::vector<pid_t> &threads);
	Status open_counter(Counter &counter, pid_t thread, int cpu);

	std::vector<Counter> counters_;
	uint64_t start_ = 0;
};

} // namespace nee

#endif
