// SPDX-License-Identifier: GPL-2.0
#include "nee/output/bpf_maps.hpp"

#include "nee/base/text.hpp"
#include "nee/output/json.hpp"
#include "nee/output/values.hpp"

namespace nee {
namespace {

using Shape = TypedValue::Shape;

std::string render(const TypedValue &value, bool json)
{
	if (value.shape == Shape::Scalar)
		return (json ? value_json : value_text)({{}, value.type, {}},
							{true, value.number, value.text});

	const bool record = value.shape == Shape::Record;
	std::string parts;
	for (const TypedValue &part : value.parts) {
		parts += parts.empty() ? "" : ", ";
		if (record)
			parts += json ? json_string(part.name) + " : " : printable(part.name) + "=";
		parts += render(part, json);
	}
	return record ? "{" + parts + "}" : "[" + parts + "]";
}

void append_csv(std::string &lines, const std::string &path, const TypedValue &value,
		const std::string &separator)
{
	for (size_t index = 0; index < value.parts.size(); index++) {
		const TypedValue &part = value.parts[index];
		append_csv(lines,
			   path + (value.shape == Shape::Record ? "." + part.name
								: format("[%zu]", index)),
			   part, separator);
	}
	if (value.shape != Shape::Scalar)
		return;

	const bool is_text = value.type.kind == ValueType::Kind::String;
	lines += csv_field(is_text ? inert_text(value.text) : render(value, false), separator) +
		 separator + separator + csv_field(inert_text(path), separator);
	// The times, the metric and its unit.
	for (int column = 0; column < 4; column++)
		lines += separator;
	lines += "\n";
}

} // namespace

std::string map_lines(const MapContents &map, const CountFormat &style)
{
	const bool text = !style.json && style.separator.empty();
	if (text && map.entries.empty())
		return " " + printable(map.name) + " is empty\n";

	std::string lines;
	for (const auto &[key, value] : map.entries) {
		const std::string path = map.name + (key ? "[" + render(*key, false) + "]" : "");
		if (style.json)
			lines += "{\"map\" : " + json_string(map.name) +
				 ", \"key\" : " + (key ? render(*key, true) : "null") +
				 ", \"value\" : " + render(value, true) + "}\n";
		else if (text)
			lines += " " + printable(path) + " = " + render(value, false) + "\n";
		else
			append_csv(lines, path, value, style.separator);
	}
	return lines;
}

} // namespace nee
