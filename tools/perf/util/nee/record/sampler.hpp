/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_SAMPLER_HPP
#define PERF_NEE_RECORD_SAMPLER_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/base/pending_file.hpp"
#include "nee/probe/session.hpp"
#include "nee/record/perf_data.hpp"

namespace nee {

// The options that go to perf record. Empty or zero if not given.
struct SamplingOptions {
	std::string call_graph;
	std::string frequency;
	uint64_t period = 0;
	std::string ring;
	std::string output; // where the finished recording will go
};

// What to sample.
struct SampledRun {
	const Target &target;
	const std::vector<EventSpec> &events;
};

// What a run of perf record leaves, besides its file.
struct Sampled {
	std::vector<RecordedProbe> probes;
	std::vector<std::string> warnings;
	std::vector<std::string> notes;
	bool enclave_states;
	std::optional<PendingFile> enclave_stops;
	uint64_t started; // by CLOCK_MONOTONIC
	FrameReaders readers;
};

// Runs the session, with perf record writing to `path` from before the command
// starts until it has ended.
Result<Sampled> sample_session(Session &session, const SampledRun &run,
			       const SamplingOptions &sampling, const std::string &path);

} // namespace nee

#endif
