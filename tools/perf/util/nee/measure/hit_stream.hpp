/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_HIT_STREAM_HPP
#define PERF_NEE_MEASURE_HIT_STREAM_HPP

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nee/backend/sample_ring.hpp"
#include "nee/probe/session.hpp"
#include "nee/target/thread_names.hpp"

struct tep_event;

namespace nee {

// A probe, or one of the perf events that an EventSpec stands for.
struct HitSource {
	std::string name;
	size_t event = 0;   // which of the session's it came from
	std::string filter; // a tracepoint's
	perf_event_attr attr = {};
	std::vector<Fd> fds;	     // one for each thread and CPU
	tep_event *format = nullptr; // a tracepoint's
	StockSites *stock = nullptr; // a probe's sites that have events of their own
	uint64_t delivered = 0;
	uint64_t lost = 0; // for want of room in a ring; known after finish()
};

// Its views last as long as the handler's call.
struct Hit {
	size_t event;  // index in the session's events
	size_t source; // index in sources()
	uint64_t time; // CLOCK_MONOTONIC
	pid_t pid;
	pid_t tid;
	std::string_view comm;
	uint64_t ip;
	std::string_view raw; // for decode_hit(), or a tracepoint's record
};

// Every hit of a target's events, in time order, about a tenth of a second after it happens.
// Call open(), Session::run() and finish(). The handlers run in the session's loop.
class HitStream {
public:
	struct Handlers {
		std::function<void(const Hit &)> hit;
		// The rest are optional.
		std::function<void(pid_t tid)> thread_exit = {};
		// Hits were lost before this point. The last gap of a run may go untold.
		std::function<void()> gap = {};
		// While it is false, hits wait in the kernel, which counts those that do not fit.
		std::function<bool()> ready = {};
	};

	// Hits count from now on, or from exec for a launched command. With
	// `probes_only`, other events are passed over.
	static Result<std::unique_ptr<HitStream>> open(Session &session, const Target &target,
						       const std::vector<EventSpec> &events,
						       Handlers consumer, bool probes_only = false);

	// Stops the events, delivers what is left and reads how much was lost.
	Status finish();
	const std::vector<HitSource> &sources() const { return sources_; }
	// After finish(): hits of events[index] that were lost.
	uint64_t lost(size_t index) const;

private:
	struct Pending {
		uint64_t time;
		size_t offset; // in records_
	};

	HitStream() = default;
	Status add_perf_events(const EventSpec &event, size_t index);
	Status open_on(const std::vector<pid_t> &threads);
	Status open_source(HitSource &source, pid_t thread, const SampleRing &ring);
	Status connect_stock_sites();
	HitSource *source_of(uint64_t id);
	void drain(uint64_t delay);
	void deliver(std::string_view record);
	void deliver_sample(std::string_view record);

	Handlers handlers_;
	std::vector<SampleRing> rings_;
	std::vector<HitSource> sources_;
	HitSource tasks_; // for the records of fork, exit and comm
	std::unordered_map<uint64_t, size_t> source_of_id_;
	ThreadNames names_;
	std::string records_, spare_;
	std::vector<Pending> pending_;
	uint64_t start_ = 0;
	pid_t own_pid_ = 0;
};

} // namespace nee

#endif
