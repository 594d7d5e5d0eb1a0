/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_RECORD_BPF_HPP
#define PERF_NEE_CMD_RECORD_BPF_HPP

#include "nee/cmd/options.hpp"
#include "nee/hookcost/loaded_programs.hpp"
#include "nee/record/bpf_profile.hpp"
#include "nee/record/sampler.hpp"

namespace nee {

// What record does for the sake of BPF programs.
class BpfRecording {
public:
	// `programs` is the value of --bpf-prog, or empty. Fills in the target, event and rate that
	// suit kernel code, and warns of settings that would hide it.
	static Result<BpfRecording> prepare(const std::string &programs, RunOptions &run,
					    SamplingOptions &sampling);

	// Prints each program's time. Fails if one that was named never came.
	Status summarize(const BpfProfile &profile);

private:
	ProgramChoice choice_;
	bool asked_for_ = false;
};

} // namespace nee

#endif
