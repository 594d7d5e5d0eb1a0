/* SPDX-License-Identifier: GPL-2.0 */
// Reads the stacks of a finished recording, for any format that shows them. perf's own code
// names each address; inlined functions are added from DWARF, in this process.
#ifndef PERF_NEE_RECORD_STACK_READER_HPP
#define PERF_NEE_RECORD_STACK_READER_HPP

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "nee/base/progress.hpp"
#include "nee/base/result.hpp"

namespace nee {

struct StackFunction {
	size_t id;	  // counts from zero, in the order of first use
	std::string name; // demangled, or "[unknown]"
	std::string file; // the binary; empty if nothing was mapped there
	bool inlined;
	bool in_kernel;
};

// It lasts until the visitor returns, and its functions until the reading ends.
struct StackSample {
	std::string_view event;
	std::string_view command;
	uint32_t pid;
	uint32_t tid;
	uint64_t time;
	uint64_t period;
	std::vector<const StackFunction *> stack; // innermost first, and never empty
};

// Visits the samples in order of time.
Status read_stacks(const std::string &recording, Progress &progress,
		   const std::function<void(const StackSample &)> &visit);

} // namespace nee

#endif
