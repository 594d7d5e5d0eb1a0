/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_FLAMEGRAPH_HPP
#define PERF_NEE_OUTPUT_FLAMEGRAPH_HPP

#include <string>

#include "nee/base/pending_file.hpp"

namespace nee {

// A page that needs no network: perf's flamegraph.py folds the stacks, and
// d3-flame-graph's template draws them.
class FlameGraph {
public:
	// Fails, before anything is recorded, if the page could not be written.
	static Result<FlameGraph> prepare(const std::string &path);

	// `context` is the text behind the page's Context button.
	Status write(const std::string &recording, const std::string &context);

private:
	explicit FlameGraph(PendingFile file) : file_(std::move(file)) {}
	Result<std::string> fold_stacks(const std::string &recording) const;

	PendingFile file_;
	std::string script_;
	std::string template_;
};

} // namespace nee

#endif
