// SPDX-License-Identifier: GPL-2.0
#include "nee/output/flamegraph.hpp"

#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <sys/stat.h>
#include <vector>

#include "nee/base/json.hpp"
#include "nee/base/pending_file.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/record.h"
#include "nee/record/stack_reader.hpp"

namespace nee {
namespace {

constexpr const char *TEMPLATE_NAME = "/d3-flamegraph-base.html";
constexpr const char *SYSTEM_TEMPLATES = "/usr/share/d3-flame-graph";
constexpr const char *STACKS_SLOT = "/** @flamegraph_json **/";
constexpr const char *OPTIONS_SLOT = "/** @options_json **/";
// A browser runs out of stack on a tree that is thousands deep, and draws nothing.
constexpr size_t MOST_OUTER_FRAMES = 500, MOST_INNER_FRAMES = 100;

// The root, under it a node for each process, and under those the stacks, merged by name.
class CallTree {
public:
	CallTree() { nodes_.push_back({label_for("all", "root")}); }

	void add(const StackSample &sample)
	{
		const std::string command(sample.command);
		size_t node = child_of(
			0, sample.pid
				   ? label_for(format("%s (%u)", command.c_str(), sample.pid), "")
				   : label_for(command, "kernel"));

		for (size_t left = sample.stack.size(), drawn = 0; left--; drawn++) {
			if (drawn == MOST_OUTER_FRAMES && left > MOST_INNER_FRAMES) {
				node = child_of(node, label_for("[frames left out]", ""));
				left = MOST_INNER_FRAMES;
			} else {
				node = child_of(node, label_for(*sample.stack[left]));
			}
		}
		nodes_[node].samples++;
	}

	// In the template's format.
	void write(Json &json, size_t index = 0) const
	{
		const Node &node = nodes_[index];

		json.begin_object().member("n", node.label->first).member("l", node.label->second);
		json.member("v", node.samples).key("c").begin_array();
		for (const auto &[label, child] : node.children)
			write(json, child);
		json.end_array().end_object();
	}

private:
	using Label = std::pair<std::string, std::string>; // a name, and what decides its colour

	struct Node {
		const Label *label;
		uint64_t samples = 0; // whose stacks end here
		std::map<const Label *, size_t> children = {};
	};

	const Label *label_for(const std::string &name, const char *kind)
	{
		return &*labels_.emplace(name, kind).first;
	}

	const Label *label_for(const StackFunction &function)
	{
		if (function.id >= function_labels_.size())
			function_labels_.resize(function.id + 1);
		const Label *&label = function_labels_[function.id];

		if (!label)
			label = label_for(function.name, function.in_kernel ? "kernel" : "");
		return label;
	}

	size_t child_of(size_t parent, const Label *label)
	{
		const size_t child =
			nodes_[parent].children.try_emplace(label, nodes_.size()).first->second;

		if (child == nodes_.size())
			nodes_.push_back({label});
		return child;
	}

	std::set<Label> labels_;
	std::vector<const Label *> function_labels_; // by id
	std::vector<Node> nodes_;
};

// In JSON, '<' and '*' occur only within strings. The first is escaped so that no name ends
// the <script>, and the second so that no name looks like a slot.
void fill(std::string &page, const char *slot, const std::string &json)
{
	std::string escaped;

	for (const char c : json) {
		if (c == '<' || c == '*')
			escaped += c == '<' ? "\\u003c" : "\\u002a";
		else
			escaped += c;
	}
	page.replace(page.find(slot), strlen(slot), escaped);
}

} // namespace

Result<FlameGraph> FlameGraph::prepare(const std::string &path)
{
	NEE_CHECK(PendingFile::create(path));
	const std::unique_ptr<char, decltype(&free)> exec_path(nee_exec_path(), free);
	const std::string folder = exec_path ? exec_path.get() : "";

	for (const char *place : {folder.c_str(), SYSTEM_TEMPLATES}) {
		auto page = read_file(place + std::string(TEMPLATE_NAME));

		if (page && contains(*page, STACKS_SLOT) && contains(*page, OPTIONS_SLOT))
			return FlameGraph(path, std::move(*page));
	}
	return fail("--flamegraph needs d3-flame-graph's template, %s, in %s or %s",
		    TEMPLATE_NAME + 1, folder.c_str(), SYSTEM_TEMPLATES);
}

Status FlameGraph::write(const std::string &recording, const std::string &context,
			 Progress &progress) const
{
	std::string page = template_, stacks, options;
	Json json(stacks);
	CallTree tree;

	NEE_CHECK(read_stacks(recording, progress,
			      [&](const StackSample &sample) { tree.add(sample); }));
	Json(options)
		.begin_object()
		.member("colorscheme", "blue-green")
		.member("context", context)
		.end_object();
	tree.write(json);
	fill(page, STACKS_SLOT, stacks);
	fill(page, OPTIONS_SLOT, options);

	PendingFile file = NEE_TRY(PendingFile::create(path_));
	const mode_t mask = umask(0);

	umask(mask);
	// Unlike the recording, the page holds no memory of the target, and is made to be shared.
	fchmod(file.fd(), DEFFILEMODE & ~mask);
	NEE_CHECK(file.write(page));
	return file.commit();
}

} // namespace nee
