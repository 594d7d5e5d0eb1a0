// SPDX-License-Identifier: GPL-2.0
// A flame graph as a picture with no script, so that it shows wherever an image does.
#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/output/profile/flame_graph.hpp"
#include "nee/output/profile/formats.hpp"

namespace nee {
namespace {

// In pixels.
constexpr int WIDTH = 1200, MARGIN = 12, GRAPH_WIDTH = WIDTH - 2 * MARGIN;
constexpr int ROW = 18, LINE = 22, BASELINE = 13, PADDING = 3, SWATCH = 11;
constexpr double LEAST_WIDTH = 0.5, CHARACTER = 6.7;

std::string escaped(std::string_view text)
{
	std::string out;

	while (!text.empty()) {
		// XML allows neither U+FFFE nor U+FFFF.
		if (consume(text, "\xef\xbf\xbe") || consume(text, "\xef\xbf\xbf")) {
			out += "&#xfffd;";
			continue;
		}
		out += contains("<>&", text.substr(0, 1)) ? format("&#%d;", text[0])
							  : std::string(1, text[0]);
		text.remove_prefix(1);
	}
	return out;
}

// As much of the text as fits, or nothing if that is too little to read.
std::string fitted(std::string_view text, double width)
{
	const int room = int(width / CHARACTER);
	size_t end = 0, last = 0;

	for (int count = 0; count < room && end < text.size(); count++)
		end += std::max<size_t>(utf8_length(text.substr(last = end)), 1);
	if (end == text.size())
		return escaped(text);
	return room < 3 ? "" : escaped(text.substr(0, last)) + "&#x2026;";
}

double pixels(const FlamePanel &panel, uint64_t amount)
{
	return GRAPH_WIDTH * double(amount) / double(panel.boxes[0].width);
}

int rows_of(const FlamePanel &panel)
{
	uint32_t deepest = 0;

	for (const FlameBox &box : panel.boxes) {
		if (pixels(panel, box.width) >= LEAST_WIDTH)
			deepest = std::max(deepest, box.depth);
	}
	return int(deepest) + 1;
}

int height_of(const FlamePanel &panel)
{
	return 2 * LINE + rows_of(panel) * ROW + MARGIN;
}

std::string line_of_text(const char *style, int top, const std::string &text)
{
	return format("<text class=\"%s\" x=\"%d\" y=\"%d\">%s</text>\n", style, MARGIN,
		      top + BASELINE, fitted(text, GRAPH_WIDTH).c_str());
}

void draw_legend(const FlamePanel &panel, int top, std::string &out)
{
	double left = MARGIN;

	for (const auto &[text, colour] : panel.legend) {
		out += format("<rect x=\"%.0f\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>"
			      "<text x=\"%.0f\" y=\"%d\">%s</text>\n",
			      left, top + PADDING, SWATCH, SWATCH, colour.c_str(),
			      left + SWATCH + 2 * PADDING, top + BASELINE, escaped(text).c_str());
		left += double(text.size()) * CHARACTER + 3 * SWATCH;
	}
}

void draw_panel(const FlameGraph &graph, const FlamePanel &panel, int top, ExportFile &file)
{
	const std::vector<std::string> &texts = graph.texts.keys();
	const int bottom = top + height_of(panel) - MARGIN;
	std::string &out = file.text();

	out += line_of_text("heading", top, panel.heading);
	draw_legend(panel, top + LINE, out);
	for (const FlameBox &box : panel.boxes) {
		const double x = MARGIN + pixels(panel, box.left), width = pixels(panel, box.width);
		const int y = bottom - int(box.depth + 1) * ROW;

		if (width < LEAST_WIDTH)
			continue;
		const std::string label = fitted(texts[box.label], width - 2 * PADDING);

		out += "<g><title>" + escaped(texts[box.name] + " (" + texts[box.figures] + ")\n" +
					      texts[box.details]);
		out += format("</title><rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" "
			      "rx=\"2\" fill=\"%s\"/>",
			      x, y, width - std::min(1.0, width / 4), ROW - 1,
			      texts[box.colour].c_str());
		if (!label.empty())
			out += format("<text x=\"%.1f\" y=\"%d\">%s</text>", x + PADDING,
				      y + BASELINE, label.c_str());
		out += "</g>\n";
		file.spill();
	}
}

} // namespace

void draw_svg(const FlameGraph &graph, ExportFile &file)
{
	std::string &out = file.text();
	int top = MARGIN, height = MARGIN + int(1 + graph.notes.size()) * LINE;

	for (const FlamePanel &panel : graph.panels)
		height += height_of(panel);
	out += format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		      "viewBox=\"0 0 %d %d\">\n",
		      WIDTH, height, WIDTH, height);
	out += "<style>text { font: 11px 'DejaVu Sans Mono', Menlo, Consolas, monospace; "
	       "fill: #1c2026 } .heading { font-weight: bold } .note { fill: #667080 }</style>\n"
	       "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n";
	out += line_of_text("heading", top, graph.title);
	for (const std::string &note : graph.notes)
		out += line_of_text("note", top += LINE, note);
	top += LINE;
	for (const FlamePanel &panel : graph.panels) {
		draw_panel(graph, panel, top, file);
		top += height_of(panel);
	}
	out += "</svg>\n";
}

} // namespace nee
