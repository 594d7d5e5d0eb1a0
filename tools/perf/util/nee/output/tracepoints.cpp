// SPDX-License-Identifier: GPL-2.0
#include "nee/output/tracepoints.hpp"

#include <cinttypes>
#include <cstring>

extern "C" {
#include <traceevent/event-parse.h>
}

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/measure/call_strings.hpp"
#include "nee/measure/values.hpp"

namespace nee {
namespace {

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

void write_number(Json &json, const tep_format_field &field, std::string_view bytes)
{
	uint64_t number = 0;
	memcpy(&number, bytes.data(), bytes.size());
	const size_t unused = 64 - 8 * bytes.size();
	if (field.flags & TEP_FIELD_IS_POINTER)
		json.value(Json::Hex{number});
	else if (field.flags & TEP_FIELD_IS_SIGNED)
		json.value(int64_t(number << unused) >> unused);
	else
		json.value(number);
}

void write_field(Json &json, const tep_format_field &field, std::string_view raw)
{
	const std::string_view bytes = bytes_of(field, raw);
	// The library takes any array of bytes for a string, IP addresses included.
	if (field.flags & TEP_FIELD_IS_STRING && contains(field.type, "char") &&
	    !contains(field.type, "unsigned")) {
		json.value(bytes.substr(0, bytes.find('\0')));
		return;
	}
	if (!(field.flags & TEP_FIELD_IS_ARRAY) && is_integer_size(bytes.size()))
		return write_number(json, field, bytes);

	const size_t step = is_integer_size(field.elementsize) ? field.elementsize : 1;
	json.begin_array();
	for (size_t at = 0; at + step <= bytes.size(); at += step)
		write_number(json, field, bytes.substr(at, step));
	json.end_array();
}

// Null if the field is not one of the row's strings.
const CallString *string_in(const HitRow &row, const tep_format_field &field)
{
	for (size_t index = 0; row.strings && index < row.strings->size(); index++) {
		if ((*row.strings)[index].offset == field.offset)
			return &(*row.strings)[index];
	}
	return nullptr;
}

// As the kernel's own format has it, but with the strings that could be read.
std::string system_call_text(const HitRow &row)
{
	std::string text;
	for (const tep_format_field *field = row.source.format->format.fields; field;
	     field = field->next) {
		if (starts_with(field->name, "__"))
			continue;
		const CallString *string = string_in(row, *field);
		uint64_t number = 0;
		bytes_of(*field, row.hit.raw)
			.copy(reinterpret_cast<char *>(&number), sizeof(number));
		text += format("%s%s: ", text.empty() ? "" : ", ", field->name);
		text += string && string->value.known
				? value_text({{}, string->type, {}}, string->value)
				: format("0x%08" PRIx64, number);
	}
	return text;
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

std::string tracepoint_text(const HitRow &row)
{
	if (row.strings)
		return system_call_text(row);
	tep_record record = record_of(row.hit.raw);
	trace_seq line;
	trace_seq_init(&line);
	tep_print_event(row.source.format->tep, &line, &record, "%s", TEP_PRINT_INFO);
	std::string text = printable(trim({line.buffer, line.len}));
	trace_seq_destroy(&line);
	return text;
}

void write_tracepoint_fields(Json &json, const HitRow &row, std::vector<std::string> &truncated)
{
	for (const tep_format_field *field = row.source.format->format.fields; field;
	     field = field->next) {
		const CallString *string = string_in(row, *field);
		if (!string) {
			write_field(json.key(field->name), *field, row.hit.raw);
			continue;
		}
		write_value(json.key(field->name), string->type, string->value);
		if (is_truncated(string->type, string->value))
			truncated.emplace_back(field->name);
	}
}

} // namespace nee
