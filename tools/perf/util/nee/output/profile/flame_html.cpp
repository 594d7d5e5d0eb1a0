// SPDX-License-Identifier: GPL-2.0
// A flame graph as a page that needs no network: the boxes as JSON, and a script that draws
// those that are wide enough at the current zoom.
#include "nee/base/json.hpp"
#include "nee/output/profile/flame_graph.hpp"
#include "nee/output/profile/formats.hpp"

namespace nee {
namespace {

constexpr std::string_view PAGE =
#include "nee/output/profile/flame_page.inc"
	;
constexpr std::string_view SLOT = "@GRAPH@";

void write_panel(Json &json, const FlamePanel &panel)
{
	json.begin_object().member("heading", panel.heading).key("legend").begin_array();
	for (const auto &[text, colour] : panel.legend)
		json.begin_array().value(text).value(colour).end_array();
	json.end_array().key("boxes").begin_array();
	for (const FlameBox &box : panel.boxes)
		json.array(std::initializer_list<uint64_t>{box.depth, box.left, box.width,
							   box.colour, box.label, box.name,
							   box.figures, box.details});
	json.end_array().end_object();
}

} // namespace

void draw_html(const FlameGraph &graph, ExportFile &file)
{
	const size_t slot = PAGE.find(SLOT);
	std::string data, &page = file.text();
	Json json(data);

	json.begin_object().member("title", graph.title).key("notes").array(graph.notes);
	json.key("texts").array(graph.texts.keys()).key("panels").begin_array();
	for (const FlamePanel &panel : graph.panels)
		write_panel(json, panel);
	json.end_array().end_object();

	page += PAGE.substr(0, slot);
	// In JSON, '<' occurs only within strings. It is escaped so that no name ends the <script>.
	for (const char c : data) {
		if (c == '<')
			page += "\\u003c";
		else
			page += c;
	}
	page += PAGE.substr(slot + SLOT.size());
}

} // namespace nee
