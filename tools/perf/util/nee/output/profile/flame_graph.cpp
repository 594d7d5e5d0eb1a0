// SPDX-License-Identifier: GPL-2.0
// Stacks are merged by function into a tree for each event, which is then laid out from the
// root, with callees in alphabetical order so that two graphs of a program look alike.
#include "nee/output/profile/flame_graph.hpp"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cmath>
#include <zlib.h>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/output/columns.hpp"
#include "nee/output/profile/labels.hpp"
#include "nee/output/profile/thread_groups.hpp"

namespace nee {
namespace {

constexpr size_t MOST_OUTER_FRAMES = 500, MOST_INNER_FRAMES = 100;
// A frame with less than one part in so many of the whole is not drawn.
constexpr uint64_t FINEST_PART = 50000;

constexpr uint32_t GREY = 0xd9dde3, WHITE = 0xffffff, BLACK = 0;
constexpr uint32_t GREW = 0xf2695c, UNCHANGED = 0xe9e9ec, SHRANK = 0x5c9ef2;
// By CodeKind.
constexpr uint32_t COLOURS[CODE_KINDS] = {0xbfa3f2, 0x7ccf92, 0xd3e88a, 0x8cc6f2,
					  0xf7d58b, 0xf29ac2, 0xf4a078, GREY};

std::string mix(uint32_t from, uint32_t to, double share)
{
	std::string colour = "#";

	for (const int shift : {16, 8, 0}) {
		const double start = from >> shift & 0xff, end = to >> shift & 0xff;

		colour += format("%02lx", std::lround(start + (end - start) * share));
	}
	return colour;
}

std::string colour_text(uint32_t colour)
{
	return mix(colour, colour, 0);
}

// A function keeps its shade, and neighbours of one kind can be told apart.
std::string shade_of(uint32_t colour, const std::string &name)
{
	const auto hash = crc32_z(0, reinterpret_cast<const Bytef *>(name.data()), name.size());
	const int step = int(hash % 7) - 1;

	return step < 0 ? mix(colour, BLACK, 0.04) : mix(colour, WHITE, 0.05 * step);
}

double percent(uint64_t part, uint64_t whole)
{
	return 100.0 * double(part) / double(whole);
}

struct Node {
	struct Source {
		const ProfileFrame *frame = nullptr;
		const ProfileFunction *function = nullptr;
		uint64_t period = 0;
	};

	std::string name;
	Weight weight{};
	uint64_t before = 0;		  // the part of the weight that is the earlier recording's
	std::vector<Source> sources = {}; // none if it is not a function
	std::map<uint32_t, uint32_t> callees = {}; // nodes, by label

	std::array<uint64_t, CODE_KINDS> kinds() const
	{
		std::array<uint64_t, CODE_KINDS> periods = {};

		for (const Source &source : sources)
			periods[size_t(source.frame->kind)] += source.period;
		return periods;
	}
};

// Where most of the node's weight is, and in what kinds of code.
std::string details_of(const Node &node)
{
	if (node.sources.empty())
		return {};
	const Node::Source &heaviest =
		*std::max_element(node.sources.begin(), node.sources.end(),
				  [](const auto &a, const auto &b) { return a.period < b.period; });
	const std::string place = source_place(heaviest.frame->file, heaviest.frame->line);
	const auto kinds = node.kinds();
	std::string text;

	for (size_t kind = 0; kind < CODE_KINDS; kind++) {
		if (!kinds[kind])
			continue;
		text.append(text.empty() ? "" : ", ").append(name_of(CodeKind(kind)));
		if (kinds[kind] < node.weight.period)
			text += format(" %.0f%%", percent(kinds[kind], node.weight.period));
	}
	if (heaviest.frame->inlined)
		text += ", inlined";
	if (!heaviest.function->binary.empty())
		text += ", in " + printable(heaviest.function->binary);
	return place.empty() ? text : printable(place) + "\n" + text;
}

class CallTree {
public:
	// Gives a box its colour and its figures.
	using Painter = std::function<std::pair<std::string, std::string>(const Node &)>;

	// What is merged: equal labels above one node. A group is a label that is no function.
	uint32_t label_of(const std::string &key, bool group) { return labels_.of({key, group}); }

	// `labels` has one for each of the profile's frames.
	void add(const Profile &profile, const std::vector<uint32_t> &labels,
		 const std::vector<std::string> &groups, uint32_t stack, const Weight &weight,
		 bool earlier)
	{
		const std::vector<const ProfileFrame *> frames = profile.frames_of(stack);
		uint32_t node = 0;
		const auto weigh = [&] {
			nodes_[node].weight += weight;
			nodes_[node].before += earlier ? weight.period : 0;
		};
		const auto enter = [&](uint32_t label, const std::string &name) {
			node = nodes_[node].callees.try_emplace(label, nodes_.size()).first->second;
			if (node == nodes_.size())
				nodes_.push_back({name});
			weigh();
		};

		weigh();
		for (const std::string &group : groups)
			enter(label_of(group, true), group);
		for (size_t i = 0; i < frames.size(); i++) {
			if (i == MOST_OUTER_FRAMES && frames.size() - i > MOST_INNER_FRAMES + 1) {
				enter(label_of(LEFT_OUT, true), LEFT_OUT);
				i = frames.size() - MOST_INNER_FRAMES;
			}
			const ProfileFunction &function = profile.functions[frames[i]->function];

			enter(labels[frames[i] - profile.frames.data()], function.name);
			add_source(nodes_[node], {frames[i], &function, weight.period});
		}
	}

	std::vector<FlameBox> lay_out(Numbering<std::string> &texts, const Painter &paint) const
	{
		const uint64_t least = std::max<uint64_t>(nodes_[0].weight.period / FINEST_PART, 1);
		std::vector<std::pair<const Node *, FlameBox>> waiting = {{&nodes_[0], {}}};
		std::vector<FlameBox> boxes;

		while (!waiting.empty()) {
			auto [node, box] = waiting.back();
			const auto [colour, figures] = paint(*node);
			const std::string name = printable(node->name);
			uint64_t left = box.left;

			waiting.pop_back();
			box.width = node->weight.period;
			box.colour = texts.of(colour);
			box.label = texts.of(node->sources.empty() ? name : short_name(name));
			box.name = texts.of(name);
			box.figures = texts.of(figures);
			box.details = texts.of(details_of(*node));
			boxes.push_back(box);
			for (const Node *callee : callees_by_name(*node)) {
				if (callee->weight.period >= least)
					waiting.push_back({callee, {box.depth + 1, left}});
				left += callee->weight.period;
			}
		}
		return boxes;
	}

private:
	static constexpr const char *LEFT_OUT = "[frames left out]";

	static void add_source(Node &node, const Node::Source &added)
	{
		for (Node::Source &source : node.sources) {
			if (source.frame == added.frame) {
				source.period += added.period;
				return;
			}
		}
		node.sources.push_back(added);
	}

	std::vector<const Node *> callees_by_name(const Node &node) const
	{
		std::vector<const Node *> callees;

		for (const auto &[label, index] : node.callees)
			callees.push_back(&nodes_[index]);
		std::stable_sort(callees.begin(), callees.end(),
				 [](const Node *a, const Node *b) { return a->name < b->name; });
		return callees;
	}

	Numbering<std::pair<std::string, bool>> labels_;
	std::vector<Node> nodes_ = {{"all"}};
};

// Each kind that is in some stack, with the share of the samples that fell in it.
void add_legend(FlamePanel &panel, const Profile &profile, const ProfileEvent &event)
{
	std::array<std::optional<uint64_t>, CODE_KINDS> periods;

	for (const auto &[where, weight] : event.weights) {
		const std::vector<const ProfileFrame *> frames = profile.frames_of(where.second);

		for (const ProfileFrame *frame : frames)
			periods[size_t(frame->kind)] = periods[size_t(frame->kind)].value_or(0);
		*periods[size_t(frames.back()->kind)] += weight.period;
	}
	for (size_t kind = 0; kind < CODE_KINDS; kind++) {
		std::string text = name_of(CodeKind(kind));

		if (!periods[kind])
			continue;
		if (*periods[kind])
			text += format(" %.1f%%", percent(*periods[kind], event.total.period));
		panel.legend.emplace_back(text, colour_text(COLOURS[kind]));
	}
}

// A weight's period is left out where it says no more than its samples.
std::string weight_text(const ProfileEvent &event, const Weight &weight)
{
	const std::string samples =
		format("%" PRIu64 " sample%s", weight.samples, weight.samples == 1 ? "" : "s");

	if (event.total.period == event.total.samples)
		return samples;
	return samples + ", " + amount_text(event, weight.period) +
	       (event.is_clock ? "" : " events");
}

FlamePanel panel_of(const Profile &profile, const ProfileEvent &event,
		    Numbering<std::string> &texts)
{
	const std::vector<std::vector<std::string>> groups = thread_groups(profile);
	FlamePanel panel{printable(event.name) + ": " + weight_text(event, event.total)};
	std::vector<uint32_t> labels;
	CallTree tree;

	for (const ProfileFrame &frame : profile.frames)
		labels.push_back(tree.label_of(std::to_string(frame.function), false));
	for (const auto &[where, weight] : event.weights)
		tree.add(profile, labels, groups[where.first], where.second, weight, false);
	add_legend(panel, profile, event);
	panel.boxes = tree.lay_out(texts, [&](const Node &node) {
		const auto kinds = node.kinds();
		const size_t most = std::max_element(kinds.begin(), kinds.end()) - kinds.begin();

		return std::pair(node.sources.empty() ? colour_text(GREY)
						      : shade_of(COLOURS[most], node.name),
				 format("%.2f%%, %s",
					percent(node.weight.period, event.total.period),
					weight_text(event, node.weight).c_str()));
	});
	return panel;
}

std::string change_text(const ProfileEvent &event, const Change &change)
{
	return difference_text(event, change.difference()) + ", from " +
	       amount_text(event, change.before) + " to " + amount_text(event, change.after);
}

void add_side(CallTree &tree, const Profile &profile, const ProfileEvent &event, double scale,
	      bool earlier)
{
	std::vector<uint32_t> labels;

	for (const ProfileFrame &frame : profile.frames) {
		const auto [name, source, kind] = key_of(profile, frame);

		labels.push_back(tree.label_of(name + '\0' + source + char(kind), false));
	}
	// Commands and threads are left out, since they may have been renamed.
	for (const auto &[where, weight] : event.weights)
		tree.add(profile, labels, {}, where.second,
			 {weight.samples, uint64_t(std::llround(double(weight.period) * scale))},
			 earlier);
}

std::pair<std::string, std::string> paint_change(const ProfileEvent &event, const Node &node)
{
	const Change change{node.before, node.weight.period - node.before};
	const double strength = double(std::abs(change.difference())) /
				double(std::max(change.before, change.after));

	return {mix(UNCHANGED, change.difference() > 0 ? GREW : SHRANK, strength),
		change_text(event, change)};
}

void add_warnings(FlameGraph &graph, const Profile &profile)
{
	for (const std::string &warning : profile.warnings)
		graph.notes.push_back("warning: " + printable(warning));
}

} // namespace

FlameGraph flame_graph_of(const Profile &profile)
{
	const time_t seconds = time_t(profile.start_date / NS_PER_SECOND);
	FlameGraph graph{printable(profile.command_line)};
	char date[64] = "";
	tm parts{};

	if (seconds)
		strftime(date, sizeof(date), " from %F %T UTC", gmtime_r(&seconds, &parts));
	graph.notes.push_back(profile.events.empty()
				      ? "There are no samples."
				      : duration_text(profile.last_time - profile.first_time) +
						date + " on " + printable(profile.host));
	add_warnings(graph, profile);
	for (const ProfileEvent &event : profile.events)
		graph.panels.push_back(panel_of(profile, event, graph.texts));
	return graph;
}

FlameGraph differential_graph_of(const Profile &before, const Profile &after,
				 const std::vector<EventChange> &events, const std::string &title)
{
	FlameGraph graph{printable(title),
			 {"A frame is as wide as it was before and after together."}};

	add_warnings(graph, before);
	add_warnings(graph, after);
	for (const EventChange &event : events) {
		const ProfileEvent &later = *event.after;
		CallTree tree;

		add_side(tree, before, *event.before, event.scale, true);
		add_side(tree, after, later, 1, false);
		std::vector<FlameBox> boxes = tree.lay_out(
			graph.texts, [&](const Node &node) { return paint_change(later, node); });

		graph.panels.push_back(
			{printable(later.name) + ": " + graph.texts.keys()[boxes[0].figures],
			 {{"new", colour_text(GREW)},
			  {"doubled", mix(UNCHANGED, GREW, 0.5)},
			  {"unchanged", colour_text(UNCHANGED)},
			  {"halved", mix(UNCHANGED, SHRANK, 0.5)},
			  {"gone", colour_text(SHRANK)}},
			 std::move(boxes)});
	}
	return graph;
}

} // namespace nee
