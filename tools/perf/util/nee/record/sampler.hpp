/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_SAMPLER_HPP
#define PERF_NEE_RECORD_SAMPLER_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/base/pending_file.hpp"
#include "nee/probe/session.hpp"
#include "nee/record/perf_data.hpp"
#include "nee/record/series/output_switch.hpp"

namespace nee {

// The options that go to perf record. Empty or zero if not given.
struct SamplingOptions {
	std::string call_graph;
	std::string frequency;
	uint64_t period = 0;
	std::string ring;
	std::string output; // where the finished recording will go
	std::optional<SwitchRule> switching;
};

// The same options, for sites that take their own samples.
Result<SampleShape> sample_shape(const SamplingOptions &sampling);

// What to sample.
struct SampledRun {
	const Target &target;
	const std::vector<EventSpec> &events;
};

// One of perf record's files, with all that is needed to finish it besides the session's log.
struct Sampled {
	PendingFile raw;
	HitFile hits;
	std::vector<RecordedProbe> probes;
	std::shared_ptr<const FrameReaders> readers;
	uint64_t started = 0; // the run, by CLOCK_MONOTONIC
	bool enclave_states = false;
	Fd enclave_stops = {};
	uint64_t first_stop = 0;
	std::optional<std::string> tasks = {}; // in a series; see FinishOptions
	std::vector<std::string> warnings = {};
	std::vector<std::string> notes = {};
	// Why the run was cut short. If perf record failed, the file has what it had written.
	Status recorded = {};
	Status series = {};
};

// Called for each file of a series but the last. What it returns finishes that file, and runs
// in a fork.
using FinishPlan = std::function<std::function<Status(Sampled &)>()>;

// Runs the session, with perf record writing from before the command starts until it has ended.
// Returns the last file.
Result<Sampled> sample_session(Session &session, const SampledRun &run,
			       const SamplingOptions &sampling, const FinishPlan &plan_finish);

} // namespace nee

#endif
