/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_BPF_OPTIONS_HPP
#define PERF_NEE_CMD_BPF_OPTIONS_HPP

#include <string>
#include <vector>

#include "nee/bpf/object.hpp"
#include "nee/cmd/options.hpp"

namespace nee {

// --bpf, and the options that go with it.
class BpfOptions {
public:
	std::vector<Option> options();
	// Loads the objects into the run's target.
	Status load(RunOptions &run, bool reads_buffers);

private:
	std::vector<std::string> paths_;
	BpfSettings settings_;
};

// For record and trace: without -e, the events are the probes that the programs are on.
Status default_to_program_probes(RunOptions &run);

} // namespace nee

#endif
