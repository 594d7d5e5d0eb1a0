/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Opens perf events over a whole target. Callers first add every event that they want, and
 * then all are opened in one pass over the threads, since reaching each thread of a running
 * process exactly once takes a retry loop and may hold its clones.
 */
#ifndef PERF_NEE_BACKEND_EVENT_OPENER_HPP
#define PERF_NEE_BACKEND_EVENT_OPENER_HPP

#include <linux/perf_event.h>
#include <memory>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

struct tep_event;

namespace nee {

class SampleOutlet;

// What read() gives for an event that was opened with READ_FORMAT.
struct Reading {
	static constexpr uint64_t READ_FORMAT =
		PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

	uint64_t value = 0;
	uint64_t enabled = 0; // nanoseconds
	uint64_t running = 0;
	uint64_t lost = 0; // samples; only with PERF_FORMAT_LOST

	Reading operator-(const Reading &earlier) const
	{
		return {value - earlier.value, enabled - earlier.enabled, running - earlier.running,
			lost - earlier.lost};
	}
	// Adds the events' readings. False, with errno set, if one could not be read.
	bool add(const std::vector<Fd> &events);
};

// One perf event, on every thread of a target or on every CPU.
struct TargetEvent {
	std::string name;
	perf_event_attr attr = {};
	std::shared_ptr<SampleOutlet> outlet = nullptr; // if it samples

	// These are for perf's own events.
	std::string unit = {};
	double scale = 1;
	std::string filter = {};	     // a tracepoint's
	tep_event *format = nullptr;	     // likewise
	const TargetEvent *leader = nullptr; // of its group, if that is another event
	std::vector<int> cpus = {};	     // where to count it for the whole system
	bool is_tool = false;		     // perf works it out, and it is never opened
	bool optional = false;		     // a count that the machine may lack
	bool supported = true;

	std::vector<Fd> fds = {};

	Result<Reading> read() const;
};

using TargetEventRef = std::shared_ptr<TargetEvent>;

// An event that counts nothing, but keeps time and can carry the records of tasks.
perf_event_attr dummy_event();

class EventOpener {
public:
	static constexpr pid_t ALL_THREADS = -1;

	struct Scope {
		bool system_wide = false;
		bool from_exec = false; // or else the events count from now on
		bool children = true;	// new threads always inherit the events
	};

	explicit EventOpener(Scope scope) : scope_(scope) {}

	TargetEventRef add(TargetEventRef event) { return events_.emplace_back(std::move(event)); }
	TargetEventRef add(std::string name, const perf_event_attr &attr,
			   std::shared_ptr<SampleOutlet> outlet = nullptr);
	// Closes what an earlier call opened.
	Status open_on(const std::vector<pid_t> &threads);
	void disable() const;

private:
	Status open_one(TargetEvent &event, pid_t thread, int cpu) const;
	perf_event_attr attr_of(const TargetEvent &event) const;

	Scope scope_;
	std::vector<TargetEventRef> events_;
};

} // namespace nee

#endif
