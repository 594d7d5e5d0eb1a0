// SPDX-License-Identifier: GPL-2.0
#include "nee/output/hit_lines.hpp"

#include "nee/base/text.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/output/json.hpp"
#include "nee/output/tracepoints.hpp"
#include "nee/output/values.hpp"

namespace nee {
namespace {

constexpr size_t COMM_WIDTH = 15, ID_WIDTH = 7, SECONDS_WIDTH = 6, MICROSECONDS_WIDTH = 6;
constexpr uint64_t NS_PER_MICROSECOND = 1000;

// By hand, as printf would take most of a line's time.
void append_padded(std::string &lines, const std::string &text, size_t width, char pad = ' ')
{
	lines.append(width - std::min(width, text.size()), pad).append(text);
}

// A cold part of a function can lie before its start.
std::string place_of(const HitLayout &layout)
{
	const uint64_t offset = layout.address - layout.symbol_address;
	const std::string name = printable(demangle(layout.symbol));
	if (!offset)
		return name;
	return int64_t(offset) > 0 ? name + "+" + hex_text(offset) : name + "-" + hex_text(-offset);
}

} // namespace

void append_hit_text(std::string &lines, const HitSource &source, const Hit &hit,
		     const DecodedHit &decoded)
{
	const HitLayout *layout = decoded.layout;
	append_padded(lines, printable(hit.comm), COMM_WIDTH);
	append_padded(lines += ' ', std::to_string(hit.pid) + '/' + std::to_string(hit.tid),
		      2 * ID_WIDTH - 1);
	append_padded(lines += ' ', std::to_string(hit.time / NS_PER_SECOND), SECONDS_WIDTH);
	append_padded(lines += '.', std::to_string(hit.time % NS_PER_SECOND / NS_PER_MICROSECOND),
		      MICROSECONDS_WIDTH, '0');
	lines.append(": ").append(printable(source.name)).append(": ");

	if (source.format)
		lines += tracepoint_text(source.format, hit.raw);
	else if (layout && !layout->symbol.empty())
		lines += place_of(*layout);
	else
		lines += hex_text(hit.ip);
	for (size_t index = 0; layout && index < layout->fields.size(); index++) {
		const Field &field = layout->fields[index];
		lines.append(" ").append(printable(field.name)).append("=");
		lines += value_text(field, decoded.values[index]);
	}
	lines += '\n';
}

void append_hit_json(std::string &lines, const HitSource &source, const Hit &hit,
		     const DecodedHit &decoded)
{
	const HitLayout *layout = decoded.layout;
	lines.append(R"({"time": )").append(std::to_string(hit.time));
	lines.append(R"(, "comm": )").append(json_string(hit.comm));
	lines.append(R"(, "pid": )").append(std::to_string(hit.pid));
	lines.append(R"(, "tid": )").append(std::to_string(hit.tid));
	lines.append(R"(, "event": )").append(json_string(source.name));
	lines.append(R"(, "ip": ")").append(hex_text(hit.ip));
	lines.append(R"(", "symbol": )");
	lines += layout && !layout->symbol.empty() ? json_string(layout->symbol) : "null";

	lines += R"(, "args": {)";
	if (source.format)
		lines += tracepoint_json(source.format, hit.raw);
	for (size_t index = 0; layout && index < layout->fields.size(); index++) {
		const Field &field = layout->fields[index];
		lines.append(index ? ", " : "").append(json_string(field.name)).append(": ");
		lines += value_json(field, decoded.values[index]);
	}
	lines += "}}\n";
}

} // namespace nee
