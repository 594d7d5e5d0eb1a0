/* SPDX-License-Identifier: GPL-2.0 */
/* Where the time of each BPF program in a recording went. */
#ifndef PERF_NEE_RECORD_BPF_PROFILE_HPP
#define PERF_NEE_RECORD_BPF_PROFILE_HPP

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "nee/record/bpf_code.hpp"

namespace nee {

class BpfProfile {
public:
	// Charges the innermost program in its stack, if it is a sample of CPU time.
	void add(const nee_sample &sample, const BpfCode &code);
	void set_programs(std::vector<RecordedProgram> programs)
	{
		programs_ = std::move(programs);
	}

	// Unloaded ones too, and those with no sample.
	const std::vector<RecordedProgram> &programs() const { return programs_; }
	// The indexes of those with samples, the busiest first.
	std::vector<size_t> sampled() const;
	// `kallsyms` is the text of /proc/kallsyms, which names the helpers.
	std::string text(const std::vector<size_t> &programs, std::string_view kallsyms) const;

private:
	struct Samples {
		uint64_t total = 0;
		std::map<std::string, uint64_t> own;  // by function
		std::map<uint64_t, uint64_t> callees; // by an address in what it called
	};

	std::vector<RecordedProgram> programs_;
	std::map<size_t, Samples> samples_; // by program
	uint64_t total_ = 0;
	bool stacks_ = false;
};

} // namespace nee

#endif
