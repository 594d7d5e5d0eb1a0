/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_HIT_STREAM_HPP
#define PERF_NEE_MEASURE_HIT_STREAM_HPP

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nee/measure/probe_time.hpp"
#include "nee/measure/sample_ring.hpp"
#include "nee/probe/session.hpp"
#include "nee/target/thread_names.hpp"

struct tep_event;

namespace nee {

class StringFilter;

// A probe, or one of the perf events that an EventSpec stands for.
struct HitSource {
	std::string name;
	const Event *event = nullptr;	     // that it came from
	tep_event *format = nullptr;	     // a tracepoint's
	TargetEventRef perf_event = nullptr; // unless it is a probe
	std::shared_ptr<SampleOutlet> outlet = nullptr;
	// Set if these are a tracepoint's late hits, which have yet to pass this filter.
	std::shared_ptr<const StringFilter> late_filter = nullptr;
	uint64_t delivered = 0;
	uint64_t lost = 0;	   // for want of room in a ring; known after finish()
	bool cost_unknown = false; // some of its hits lack their tolls
};

// Its views last as long as the handler's call.
struct Hit {
	size_t source; // index in sources()
	uint64_t time; // CLOCK_MONOTONIC
	pid_t pid;
	pid_t tid;
	int cpu;
	std::string_view comm;
	uint64_t ip;
	std::string_view raw; // for decode_hit(), or a tracepoint's record
	HitTolls tolls = {};  // only if the stream has the two ends of some event's calls
};

// Hits come through one of perf's rings for each CPU, or through the rings of a back end's own,
// and are merged by time. Probes can do without perf's, where the user may not have those.
//
// Every hit of a target's events, in time order, about a tenth of a second after it happens.
// Call open(), Session::run() and finish(). The handlers run in the session's loop.
class HitStream {
public:
	struct Handlers {
		std::function<void(const Hit &)> hit;
		// The rest are optional.
		std::function<void(pid_t tid)> thread_exit = {}; // or its exec
		// Hits were lost before this point. The last gap of a run may go untold.
		std::function<void()> gap = {};
		// While it is false, hits wait in the kernel, which counts those that do not fit.
		std::function<bool()> ready = {};
		// Every hit before this time has been delivered.
		std::function<void(uint64_t time)> progress = {};
	};

	enum class Hits {
		All,
		OnlyLate
	};

	// Hits count from now on, or from exec for a launched command.
	static Result<std::unique_ptr<HitStream>> open(Session &session, const Target &target,
						       const std::vector<const Event *> &events,
						       Handlers consumer, Hits wanted = Hits::All);

	// Stops the events, delivers what is left and reads how much was lost.
	Status finish();
	const std::vector<HitSource> &sources() const { return sources_; }
	// As of the last hit that was delivered. It lasts until the next.
	std::string_view name_of(pid_t tid) { return names_.of(tid); }

private:
	struct Pending {
		uint64_t time;
		size_t offset; // in records_
		int cpu;
	};

	explicit HitStream(const Target &target) : opener_(target.event_scope()) {}
	std::shared_ptr<SampleOutlet> new_outlet(bool with_period) const;
	Status add_perf_events(const Event &event, Hits wanted);
	HitSource *source_of(uint64_t id);
	void take_direct_hits();
	void add_pending(uint64_t time, int cpu, std::string_view start,
			 std::string_view rest = {});
	void drain(bool last);
	void deliver(std::string_view record, int cpu);
	void deliver_sample(std::string_view record, int cpu);
	void deliver_direct(std::string_view record, int cpu);
	void deliver_hit(Hit hit, HitCost cost, bool trapped);

	Handlers handlers_;
	std::vector<SampleRing> rings_;
	std::vector<HitSource> sources_;
	EventOpener opener_;
	std::unordered_map<uint64_t, size_t> source_of_id_;
	ThreadNames names_;
	std::string records_, spare_;
	std::vector<Pending> pending_;
	bool times_calls_ = false;
	std::unordered_map<pid_t, ProbeTime> spent_; // by thread, if it does
	uint64_t start_ = 0;
	pid_t own_pid_ = 0;
};

} // namespace nee

#endif
