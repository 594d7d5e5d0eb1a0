/* SPDX-License-Identifier: GPL-2.0 */
// A flame graph, laid out and labelled, for the HTML page and the SVG to draw.
#ifndef PERF_NEE_OUTPUT_PROFILE_FLAME_GRAPH_HPP
#define PERF_NEE_OUTPUT_PROFILE_FLAME_GRAPH_HPP

#include <string>
#include <vector>

#include "nee/record/profile/comparison.hpp"
#include "nee/record/profile/numbering.hpp"
#include "nee/record/profile/profile.hpp"

namespace nee {

struct FlameBox {
	uint32_t depth = 0;
	// In the units of the root's width.
	uint64_t left = 0;
	uint64_t width = 0;
	// Indices of texts.
	uint32_t colour = 0;
	uint32_t label = 0; // short
	uint32_t name = 0;  // in full
	uint32_t figures = 0;
	uint32_t details = 0; // lines of source and kind; may be empty
};

// One event's graph.
struct FlamePanel {
	std::string heading;
	std::vector<std::pair<std::string, std::string>> legend = {}; // texts and their colours
	std::vector<FlameBox> boxes = {}; // the root first, and each before those above it
};

struct FlameGraph {
	std::string title;
	std::vector<std::string> notes = {};
	std::vector<FlamePanel> panels = {};
	Numbering<std::string> texts = {}; // valid UTF-8, with no control character but newline
};

FlameGraph flame_graph_of(const Profile &profile);
// A frame is as wide as it was in both recordings together, so that none that has gone or come
// is hidden. It is red if it grew, and blue if it shrank.
FlameGraph differential_graph_of(const Profile &before, const Profile &after,
				 const std::vector<EventChange> &events, const std::string &title);

} // namespace nee

#endif
