// SPDX-License-Identifier: GPL-2.0
#include "nee/output/columns.hpp"

#include <cinttypes>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/bpf/typed_value.hpp"
#include "nee/image/elf.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/measure/call_graph.hpp"
#include "nee/measure/values.hpp"

namespace nee {
namespace {

void add_durations(ExtraColumns &columns, const Histogram &durations)
{
	for (const auto &[name, ns] : figures_of(durations))
		columns.number(format("%s_ns", name).c_str(),
			       durations.count() ? std::optional(ns) : std::nullopt);
	const Log2Counts counts = durations.log2_counts();
	std::vector<DurationBucket> buckets;
	for (size_t log2 = 0; log2 < counts.size(); log2++) {
		if (counts[log2])
			buckets.push_back({least_in(log2), most_in(log2), counts[log2]});
	}
	columns.histogram("histogram", buckets);
}

void add_calls(ExtraColumns &columns, const CallFigures &calls)
{
	columns.number("tail_calls", calls.tail_calls);
	columns.number("abandoned", calls.abandoned);
	columns.number("unfinished", calls.unfinished);
	columns.number("unmatched", calls.unmatched);
	columns.number("lost_hits", calls.lost_hits);
	columns.number("probe_cost_ns", calls.probe_cost_ns);
}

void add_program(ExtraColumns &columns, const ProgramFigures &program, const ProgramFloor &floor)
{
	const auto if_timed = [&](uint64_t ns) {
		return program.p50_ns ? std::optional(ns) : std::nullopt;
	};
	columns.number("id", program.id);
	columns.number("mean_ns", program.mean_ns);
	columns.decimal("cpu_percent", program.cpu_percent, 4);
	columns.number("p50_ns", program.p50_ns);
	columns.number("p99_ns", program.p99_ns);
	columns.number("mean_floor_ns", floor.mean_ns);
	columns.number("p50_floor_ns", if_timed(floor.p50_ns));
	columns.number("timer_ns", if_timed(floor.timer_ns));
	columns.number("skipped", program.skipped);
	columns.text("note", program.note);
}

} // namespace

std::string count_text(const CountRow &row, int decimals)
{
	if (row.state == CountRow::State::NotSupported)
		return "<not supported>";
	if (row.state == CountRow::State::NotCounted)
		return "<not counted>";
	return format("%.*f", decimals, row.value.mean());
}

std::string count_text(const CountRow &row)
{
	return count_text(row, row.fractional ? 2 : 0);
}

double percent_running(const CountRow &row)
{
	const double enabled = row.enabled.mean();
	return enabled > 0 ? 100 * row.running.mean() / enabled : 100;
}

std::string interval_text(const Report &report)
{
	return format("%6" PRIu64 ".%09" PRIu64, report.end_ns / NS_PER_SECOND,
		      report.end_ns % NS_PER_SECOND);
}

std::vector<const CountRow *> rows_of(const Report &report)
{
	std::vector<const CountRow *> all;
	for (const EventRows &rows : report.events) {
		for (const CountRow &row : rows)
			all.push_back(&row);
	}
	return all;
}

void add_extra_columns(ExtraColumns &columns, const Report &report, const CountRow &row)
{
	if (row.group) {
		columns.key(row.group->key);
		columns.flag("map_full", row.group->kind == Group::Kind::NoRoom);
	}
	if (row.durations)
		add_durations(columns, *row.durations);
	if (row.calls)
		add_calls(columns, *row.calls);
	if (row.durations && row.is_by_function())
		columns.number("total_ns", uint64_t(row.total_ns()));
	if (row.program)
		add_program(columns, *row.program, *report.program_floor);
}

std::array<DurationFigure, 5> figures_of(const Histogram &durations)
{
	return {{{"p50", durations.percentile(50)},
		 {"p90", durations.percentile(90)},
		 {"p99", durations.percentile(99)},
		 {"max", durations.max()},
		 {"mean", uint64_t(durations.mean())}}};
}

uint64_t least_in(size_t log2)
{
	return log2 ? 1ULL << log2 : 0;
}

uint64_t most_in(size_t log2)
{
	return (2ULL << log2) - 1;
}

std::string duration_text(uint64_t ns)
{
	if (ns < 1000)
		return format("%" PRIu64 " ns", ns);
	constexpr const char *UNITS[] = {"us", "ms", "s"};
	double value = double(ns) / 1000;
	size_t unit = 0;
	for (; value >= 999.5 && unit + 1 < std::size(UNITS); unit++)
		value /= 1000;
	return format("%.*f %s", (value < 9.995) + (value < 99.95), value, UNITS[unit]);
}

std::string key_text(const KeyValue &part)
{
	return value_text({{}, part.type, "unknown"}, {part.known, part.number, part.bytes});
}

bool is_truncated(const KeyValue &part)
{
	return is_truncated(part.type, {part.known, part.number, part.bytes});
}

std::string key_label(const CountRow &row)
{
	std::string label;
	if (!row.group || row.group->kind != Group::Kind::Key)
		return label;
	for (const KeyValue &part : row.group->key)
		label += "  " + (part.is_function && part.known ? part.bytes
								: part.name + "=" + key_text(part));
	return label;
}

std::string typed_text(const TypedValue &value)
{
	if (value.shape == TypedValue::Shape::Scalar)
		return value_text({{}, value.type, {}}, {true, value.number, value.text});

	const bool record = value.shape == TypedValue::Shape::Record;
	std::string parts;
	for (const TypedValue &part : value.parts)
		parts += (parts.empty() ? "" : ", ") + (record ? printable(part.name) + "=" : "") +
			 typed_text(part);
	return record ? "{" + parts + "}" : "[" + parts + "]";
}

void append_padded(std::string &out, const std::string &text, size_t width, char pad)
{
	out.append(width - std::min(width, text.size()), pad).append(text);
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

const char *ending_name(const CallRow &row)
{
	constexpr const char *NAMES[] = {"",	      "return", "tail_call",
					 "abandoned", "lost",	"unfinished"};
	return NAMES[size_t(row.ending)];
}

std::string versioned_name(const Symbol &symbol)
{
	return std::string(symbol.name) + (symbol.version.empty() ? "" : "@") +
	       std::string(symbol.version);
}

} // namespace nee
