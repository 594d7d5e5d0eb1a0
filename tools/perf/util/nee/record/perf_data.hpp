/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_PERF_DATA_HPP
#define PERF_NEE_RECORD_PERF_DATA_HPP

#include <string>
#include <vector>

#include "nee/base/progress.hpp"
#include "nee/base/result.hpp"
#include "nee/probe/code_log.hpp"
#include "nee/probe/hit_layout.hpp"
#include "nee/record/bpf_profile.hpp"
#include "nee/record/hit_file.hpp"
#include "nee/record/stack_builder.hpp"

namespace nee {

struct RecordedProbe {
	std::string stand_in; // its name in the input, since perf cannot parse the real one
	std::string name;
	HitLayouts layouts;
	std::vector<uint64_t> ids; // of the events that it opened besides perf record's
	uint64_t lost;		   // by those; the input may not tell of all
	std::vector<uint64_t> sites_with_callers; // see SiteSet
	uint64_t lost_hits = 0;			  // that a HitFile would have held
};

struct FinishOptions {
	std::string input;
	std::string output;
	std::string code_folder;
	const std::vector<RecordedProbe> &probes;
	HitFile &hits; // of those probes
	const FrameReaders &readers;
	uint64_t started; // when the recording began, by CLOCK_MONOTONIC
	bool fill_build_id_cache = true;
	bool enclave_states = false;	  // the input has that event
	int enclave_stops = -1;		  // or else the stopper's file, if any
	uint64_t enclave_stack_bytes = 0; // the most that either dumps
	uint64_t first_stop = 0;	  // its offset in that file
	// In a series: the LiveTasks of the file before, which are replaced by this one's.
	std::string *tasks = nullptr;
};

struct FinishedRecording {
	uint64_t samples;
	uint64_t lost;
	std::vector<std::string> warnings;
	BpfProfile bpf;
	StackTotals stacks;
};

// Turns what perf record wrote into a file that names the log's nested code, and
// has plain callchains in place of stack dumps, and arguments by name in place of hits.
Result<FinishedRecording> finish_recording(const FinishOptions &options, const CodeLog &log,
					   Progress &progress);

// For a file of perf record's that cannot be finished: changes it in place, so that perf can
// read it without the names.
Status make_readable(const std::string &input, const std::vector<RecordedProbe> &probes);

} // namespace nee

#endif
