/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_FLAMEGRAPH_HPP
#define PERF_NEE_OUTPUT_FLAMEGRAPH_HPP

#include <string>

#include "nee/base/progress.hpp"
#include "nee/base/result.hpp"

namespace nee {

// An HTML page that needs no network: a recording's stacks, merged into a tree and put in
// d3-flame-graph's template.
class FlameGraph {
public:
	// Fails, before anything is recorded, if the page could not be written.
	static Result<FlameGraph> prepare(const std::string &path);

	// `context` is the text behind the page's Context button.
	Status write(const std::string &recording, const std::string &context,
		     Progress &progress) const;

private:
	FlameGraph(std::string path, std::string page_template)
		: path_(std::move(path)), template_(std::move(page_template))
	{
	}

	std::string path_;
	std::string template_;
};

} // namespace nee

#endif
