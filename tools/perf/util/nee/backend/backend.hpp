/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A back end is one way to make an instruction report its hits. It gives each probe a
 * SiteSet, which arms addresses in processes and yields their hits in one of three forms: a
 * total, a stream, or samples in a recording. The router (router.hpp) tries the back ends in
 * order for each site, so the code above this folder never learns which one it got.
 */
#ifndef PERF_NEE_BACKEND_BACKEND_HPP
#define PERF_NEE_BACKEND_BACKEND_HPP

#include <functional>
#include <linux/perf_event.h>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nee/backend/event_opener.hpp"
#include "nee/backend/sample_outlet.hpp"
#include "nee/backend/watch.hpp"
#include "nee/base/histogram.hpp"
#include "nee/base/result.hpp"
#include "nee/env/sgx/enclave.hpp"
#include "nee/expr/operand.hpp"
#include "nee/image/flow/jump_window.hpp"
#include "nee/target/process.hpp"

namespace nee {

constexpr Range ALL_ADDRESSES{0, UINT64_MAX};

// Where a site stands in a call, for a back end that times calls by itself. Such a site's
// first value identifies the call, and an entry's second, if any, says whether to time it.
struct CallEnd {
	uint64_t function = 0; // its address, which all of its sites share
	bool entry = false;
	bool exit = false;
	bool tail_call = false;
	bool loop = false; // as in SiteRole
	// The exit's first value may lie below (-1) or above (1) that of the entry.
	int drift = 0;
	// `function` is no address, but is shared with other versions that take over its calls.
	bool has_versions = false;
};

struct SiteRequest {
	uint64_t address = 0;
	uint64_t cookie = 0; // comes back with each hit, if there are statements
	uint64_t semaphore = 0;
	Expression statements = {}; // the conditions of a hit and the values that it carries
	std::shared_ptr<const WindowFinder> windows = nullptr; // null if no jump may be put here
	CallEnd call = {};
	bool may_move = false; // its runtime may move the code, so nothing may be written to it
};

struct LoadedCode;

// A user's BPF program that runs at each hit, and drops the hit by returning zero.
struct HitProgram {
	int fd;
	uint64_t cookie;
	std::shared_ptr<const LoadedCode> code = nullptr; // if it may be linked into another
};

// What a set will be asked for. Sites are armed before that, and some are built for it.
enum class Yield {
	Total,
	Stream,
	Recording,
	// For these two, a site that cannot keep a SiteTally gives a stream.
	Totals,
	Durations
};

// What a recording wants of each hit, for a back end that takes its own samples.
struct SampleShape {
	uint64_t period = 1;
	uint32_t stack_bytes = 0; // unless it is zero, the registers come too
	uint32_t frames = 0;	  // the most to find by frame pointers
	uint64_t ring_bytes = 0;  // for each CPU; zero leaves it to the back end
};

struct SetOptions {
	std::string name;	// of the event, for messages
	Expression filter = {}; // for all sites; it reads registers only
	bool inherit = false;	// a forked child keeps its parent's sites
	std::vector<HitProgram> programs = {};
	Yield yield{Yield::Total};
	SampleShape sample = {};
	bool has_general = false; // the router sets it if a general back end takes what is refused
};

// What a site has summed up by itself. Durations belong to the entry of their function.
struct SiteTally {
	uint64_t hits = 0;	    // for Yield::Totals
	Histogram durations;	    // in nanoseconds, less what the probes themselves add
	uint64_t probe_cost_ns = 0; // what that was for each call's own
	uint64_t nested_ns = 0;	    // and in all, for those of their callees
	uint64_t unsure_ns = 0;	    // the time in calls for which that is not known
	uint64_t tail_calls = 0;    // these four are as in CallTally
	uint64_t abandoned = 0;
	uint64_t unfinished = 0;
	uint64_t unmatched = 0;
};

// A hit of a stream that did not come through perf's rings. Its views last as long as the call.
struct DirectHit {
	uint64_t time; // CLOCK_MONOTONIC
	pid_t pid;
	pid_t tid;
	int cpu;
	uint64_t ip;
	std::string_view raw;	 // a struct lwfp_hit
	uint64_t cost_ns;	 // what two such hits add to the time between them
	bool after_loss = false; // its ring dropped hits just before it
	// For Yield::Recording, as in a sample of perf's.
	const uint64_t *registers = nullptr; // an arch::RegisterValues
	std::string_view stack = {};
	std::basic_string_view<uint64_t> frames = {}; // return addresses, innermost first
};

// What a hit that traps takes from its thread, on either side of its time stamp.
struct HitCost {
	uint64_t before_ns = 0;
	uint64_t after_ns = 0;
	bool slows_loop = false;     // the site also slows a loop beside it
	bool leaves_enclave = false; // the costs are those of a hit outside one

	uint64_t total_ns() const { return before_ns + after_ns; }
};

// What has become of a set's sites and hits, in all processes.
struct SetReport {
	uint64_t overwritten = 0;	  // sites whose code the target replaced
	uint64_t failed = 0;		  // sites lost for want of memory or quota
	uint64_t unreadable = 0;	  // hits whose filter needed memory that could not be read
	uint64_t dropped = 0;		  // hits that a HitProgram dropped
	std::vector<std::string> inexact; // other reasons why hits were missed
	std::vector<std::string> warnings;
};

// A sample that came through a set's outlet.
struct RawSample {
	pid_t pid;
	uint64_t ip;
	std::string_view raw;
	std::string_view after_raw;
};

// An event for perf record to open.
struct RecordedEvent {
	std::string pmu;
	std::string terms;
	perf_event_attr attr; // its type and config
};

// The sites of one probe, in all processes. They are removed with the set.
class SiteSet {
public:
	virtual ~SiteSet() = default;

	// Returns the outcome for each site. One that was armed already succeeds.
	virtual std::vector<Status> add(const Process &process,
					const std::vector<SiteRequest> &sites) = 0;
	virtual void remove(const Process &process, const std::vector<uint64_t> &addresses) = 0;
	// Retires the sites whose code has been replaced, and counts them as overwritten. Where a
	// runtime may have freed that code, one that is removed afterwards is no longer counted.
	virtual void verify(const Process &process) = 0;
	// Called at each scan, which a thread may be waiting for. Returns the sites that it has had
	// to take out, for the next back end.
	virtual std::vector<SiteRequest> give_up(const Process &, bool /* waits */) { return {}; }

	// The tracker reports these changes. A kernel that follows them itself needs none.
	virtual void fork(pid_t /* parent */, const Process & /* child */) {}
	// Called at each scan. No thread has used `held` since it was mapped; it may be empty.
	virtual void remap(const Process &, const Range & /* held */) {}
	virtual void exit(pid_t) {}
	// For a forked copy of the tool, whose descriptors would keep the sites armed.
	virtual void disown() {}
	// Whether the tool keeps sites in the process, which a child lacks until fork().
	virtual bool manages(pid_t, const Range & /* addresses */) const { return false; }

	// Whether it has changed the process's code, so that a copy of that code would trap.
	virtual bool patches_code(pid_t) const { return true; }

	// A total. Only differences between two calls of hits() mean anything.
	virtual void count_hits(EventOpener &) {}
	virtual Result<uint64_t> hits() const = 0;

	// A stream: from now on each hit is a sample in the outlet's rings. `opener` is null
	// if those are a recording's, since perf record has then opened recorded_event().
	virtual Status sample_hits(const std::shared_ptr<SampleOutlet> &outlet,
				   EventOpener *opener) = 0;
	// The sample's struct lwfp_hit. It lasts until the next call.
	virtual std::string_view hit_in(const RawSample &sample) { return sample.raw; }
	// Some sites have rings of their own, which nothing signals. This takes what is in them,
	// in no order, and returns how many hits it found to have been lost.
	virtual uint64_t drain(const std::function<void(const DirectHit &)> &) { return 0; }
	// By cookie, since the last call. With `last`, calls in progress are given up.
	virtual std::map<uint64_t, SiteTally> take_tallies(bool /* last */) { return {}; }
	// Samples for which the rings had no room, but for those of recorded_event().
	virtual uint64_t lost_samples() const = 0;
	// Of a sample from the address, or with zero from a typical site. It is measured when it is
	// first needed, and is zero if that fails. Nothing if the set has never had such a site.
	virtual std::optional<HitCost> hit_cost(uint64_t /* address */) { return std::nullopt; }

	// A recording. Without an event of its own, a set only borrows perf record's rings.
	virtual std::optional<RecordedEvent> recorded_event() const { return std::nullopt; }
	// Whether recorded samples can carry the values of the statements.
	virtual bool records_values() = 0;
	// The sites at which the kernel may have put the caller in a callchain by itself.
	virtual std::vector<uint64_t> sites_with_callers() const { return {}; }

	virtual void add_to(SetReport &report) const = 0;
};

// What a kernel can tell of SGX enclaves.
class EnclaveMonitor {
public:
	virtual ~EnclaveMonitor() = default;

	virtual Result<EnclaveTable> enclaves(pid_t tid) = 0;
	// These events have no sites, and count in the task that they are opened on.
	virtual perf_event_attr async_exits() const = 0;
	virtual perf_event_attr epc_faults() const = 0;
	// It lets hardware counters run in debug enclaves, and counts the enclaves where they stop.
	virtual perf_event_attr opt_in() const = 0;
	// It follows each sample that was taken in an enclave with the enclave's own state.
	virtual RecordedEvent states(uint64_t stack_bytes) const = 0;
};

class Backend {
public:
	struct Traits {
		const char *site_noun; // "used 2 uprobes"
		// It takes any sound instruction, in any number. So its refusal is not taken
		// to the next back end, and its use is not remarked on.
		bool general = false;
		bool fast = false;   // a hit never enters the kernel, so its use is not remarked on
		bool patches = true; // it writes to the target's code
		bool runs_programs = false;  // those of SetOptions
		bool links_programs = false; // it runs those too, if they have their code
		bool watches = false;	     // watch() works, and is cheap enough for a live server
	};

	virtual ~Backend() = default;

	virtual Traits traits() const = 0;
	// The user has asked for it by name, so no other will take the sites that it refuses.
	virtual void insist() {}
	// Fails, saying why, if the memory at the address is of a kind that it cannot probe.
	virtual Status accepts(const Process &process, uint64_t address) const = 0;
	// The set must not outlive the back end.
	virtual Result<std::unique_ptr<SiteSet>> create_set(const SetOptions &options) = 0;

	// Reads memory as it would be without this back end's patches; `below` does the same
	// for the back ends after it. Returns the bytes read.
	virtual size_t read(pid_t tid, uint64_t address, void *buffer, size_t size,
			    const Process::MemoryReader &below)
	{
		return below(tid, address, buffer, size);
	}
	// Called at each scan, before the sets' remap().
	virtual void scan(const Process &) {}
	// A back end after this one is about to arm the address, with a breakpoint in the code if
	// it `patches`. Fails if that would meet a patch of this back end's kind, anyone's.
	virtual Status make_way(const Process &, uint64_t /* address */, bool /* patches */)
	{
		return {};
	}
	// The process has ended, or has become another program.
	virtual void exit(pid_t) {}

	virtual Result<std::unique_ptr<Watch>> watch(const WatchOptions &)
	{
		return fail("it cannot hold threads");
	}
	virtual EnclaveMonitor *enclave_monitor() { return nullptr; }
};

} // namespace nee

#endif
