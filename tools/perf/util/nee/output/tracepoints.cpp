// SPDX-License-Identifier: GPL-2.0
#include "nee/output/tracepoints.hpp"

#include <cstring>

extern "C" {
#include <traceevent/event-parse.h>
}

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/output/json.hpp"
#include "nee/output/values.hpp"

namespace nee {
namespace {

using Kind = ValueType::Kind;

tep_record record_of(std::string_view raw)
{
	tep_record record = {};
	record.data = const_cast<char *>(raw.data());
	record.size = int(raw.size());
	return record;
}

std::string_view bytes_of(const tep_format_field &field, std::string_view raw)
{
	tep_record record = record_of(raw);
	int size = 0;
	const auto *start = static_cast<const char *>(
		tep_get_field_raw(nullptr, field.event, field.name, &record, &size, 0));
	return start ? raw.substr(std::min<size_t>(start - raw.data(), raw.size()), size)
		     : std::string_view();
}

bool is_integer_size(size_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

std::string number_json(const tep_format_field &field, std::string_view bytes)
{
	Field shown;
	Value value{true, 0, {}};
	memcpy(&value.number, bytes.data(), bytes.size());
	if (field.flags & TEP_FIELD_IS_POINTER)
		return value_json(shown, value);

	const size_t unused = 64 - 8 * bytes.size();
	shown.type.kind = field.flags & TEP_FIELD_IS_SIGNED ? Kind::Signed : Kind::Unsigned;
	if (shown.type.kind == Kind::Signed)
		value.number = int64_t(value.number << unused) >> unused;
	return value_json(shown, value);
}

std::string field_json(const tep_format_field &field, std::string_view raw)
{
	const std::string_view bytes = bytes_of(field, raw);
	// The library takes any array of bytes for a string, IP addresses included.
	if (field.flags & TEP_FIELD_IS_STRING && contains(field.type, "char") &&
	    !contains(field.type, "unsigned"))
		return json_string(bytes.substr(0, bytes.find('\0')));
	if (!(field.flags & TEP_FIELD_IS_ARRAY) && is_integer_size(bytes.size()))
		return number_json(field, bytes);

	const size_t step = is_integer_size(field.elementsize) ? field.elementsize : 1;
	std::string elements;
	for (size_t at = 0; at + step <= bytes.size(); at += step)
		elements += (at ? ", " : "") + number_json(field, bytes.substr(at, step));
	return "[" + elements + "]";
}

} // namespace

void prepare_tracepoint(tep_event *event)
{
	const char *format = event->print_fmt.format;
	if (!format || !contains(lower_case(format), "%ps") || tep_get_function_count(event->tep))
		return;
	// Without them, addresses are printed as numbers.
	if (const Result<std::string> symbols = read_file("/proc/kallsyms"))
		tep_parse_kallsyms(event->tep, symbols->c_str());
}

std::string tracepoint_text(tep_event *event, std::string_view raw)
{
	tep_record record = record_of(raw);
	trace_seq line;
	trace_seq_init(&line);
	tep_print_event(event->tep, &line, &record, "%s", TEP_PRINT_INFO);
	std::string text = printable(trim({line.buffer, line.len}));
	trace_seq_destroy(&line);
	return text;
}

std::string tracepoint_json(tep_event *event, std::string_view raw)
{
	std::string members;
	for (const tep_format_field *field = event->format.fields; field; field = field->next)
		members += (members.empty() ? "" : ", ") + json_string(field->name) + ": " +
			   field_json(*field, raw);
	return members;
}

} // namespace nee
