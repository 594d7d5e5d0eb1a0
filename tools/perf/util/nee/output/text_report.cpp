// SPDX-License-Identifier: GPL-2.0
#include "nee/output/text_report.hpp"

#include <algorithm>
#include <cinttypes>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/output/columns.hpp"

namespace nee {
namespace {

constexpr double BAR_WIDTH = 40;
// More than these would push the functions that were called off the screen.
constexpr size_t MOST_UNCALLED_SHOWN = 20;

void end_paragraph(std::string &out)
{
	if (!ends_with(out, "\n\n"))
		out += '\n';
}

// There must be a call.
void write_durations(std::string &out, const Histogram &durations)
{
	out += "\n        ";
	for (const auto &[name, ns] : figures_of(durations))
		out += format("   %s %s", name, duration_text(ns).c_str());
	out += "\n\n";

	const Log2Counts counts = durations.log2_counts();
	const double tallest = double(*std::max_element(counts.begin(), counts.end()));
	size_t log2 = 0;
	while (!counts[log2])
		log2++;
	for (; log2 < counts.size(); log2++) {
		const uint64_t count = counts[log2];
		const size_t width = std::max<size_t>(BAR_WIDTH * double(count) / tallest, !!count);
		out += format("%18s - %-7s %12" PRIu64 " |%-*s|\n",
			      duration_text(least_in(log2)).c_str(),
			      duration_text(most_in(log2)).c_str(), count, int(BAR_WIDTH),
			      std::string(width, '#').c_str());
	}
	out += '\n';
}

void write_calls(std::string &out, const CallFigures &calls)
{
	const std::pair<uint64_t, const char *> kinds[] = {
		{calls.tail_calls, "of these left by a tail call, and were timed up to the jump"},
		{calls.abandoned, "abandoned, as by longjmp or an exception"},
		{calls.unfinished, "not seen to end"},
		{calls.unmatched, "not seen to begin"}};
	const size_t before = out.size();
	for (const auto &[count, meaning] : kinds) {
		if (count)
			out += format("%18" PRIu64 "      %s\n", count, meaning);
	}
	if (out.size() > before)
		out += '\n';
}

// The row's key and its mark.
std::string details_of(const CountRow &row)
{
	std::string details = key_label(row);
	if (row.group && row.group->kind == Group::Kind::NoRoom)
		details = "  (no room in the map)";
	if (row.is_inexact())
		details += " (inexact: " + *row.inexact + ")";
	return printable(details);
}

std::string label_of(const CountRow &row)
{
	return printable(row.event) + details_of(row);
}

std::string line_start(const Report &report)
{
	return report.is_interval ? interval_text(report) + " " : "";
}

// A thousand histograms could not be read, so a timed function has one line.
void write_timed_function(std::string &out, const Report &report, const CountRow &row)
{
	const Histogram &durations = *row.durations;
	const auto time = [&](uint64_t ns) {
		return format(" %9s", durations.count() ? duration_text(ns).c_str() : "-");
	};
	out += line_start(report) + format("%18s", count_text(row).c_str());
	out += time(uint64_t(row.total_ns()));
	for (const DurationFigure &figure : figures_of(durations))
		out += time(figure.ns);
	out += details_of(row);
	if (row.calls && row.calls->tail_calls)
		out += format("  (%" PRIu64 " timed up to a tail call)", row.calls->tail_calls);
	out += '\n';
}

void write_count(std::string &out, const Report &report, const CountRow &row)
{
	std::string line = line_start(report);
	line += format("%18s %-4s %-32s", count_text(row).c_str(), row.unit.c_str(),
		       label_of(row).c_str());
	if (report.repeated() && row.state == CountRow::State::Counted)
		line += format("  ( +-%6.2f%% )", row.value.relative_error());
	if (row.running.mean() != row.enabled.mean())
		line += format("  (%.2f%%)", percent_running(row));
	out.append(line, 0, line.find_last_not_of(' ') + 1) += '\n';

	if (row.durations && row.durations->count())
		write_durations(out, *row.durations);
	if (row.calls)
		write_calls(out, *row.calls);
}

void write_functions(std::string &out, const Report &report, const EventRows &rows)
{
	const CountRow &first = rows.front();
	if (first.durations) {
		out += line_start(report) + format("%18s %9s", "calls", "total");
		for (const DurationFigure &figure : figures_of(*first.durations))
			out += format(" %9s", figure.name);
		out += "  " + printable(first.event) + "\n";
	}
	const auto is_uncalled = [](const CountRow &row) {
		return !row.value.mean() && !row.is_inexact();
	};
	const size_t uncalled = std::count_if(rows.begin(), rows.end(), is_uncalled);
	for (const CountRow &row : rows) {
		if (uncalled <= MOST_UNCALLED_SHOWN || !is_uncalled(row))
			(row.durations ? write_timed_function : write_count)(out, report, row);
	}
	if (uncalled > MOST_UNCALLED_SHOWN)
		out += format("%18d      each of %zu other functions, which -x and --json list\n",
			      0, uncalled);
}

void write_counts(std::string &out, const Report &report)
{
	uint64_t least_cost = UINT64_MAX, most_cost = 0;
	for (const CountRow *row : rows_of(report)) {
		// It is said once, at the end of a run, when lost_hits is known too.
		if (row->calls && row->calls->lost_hits && row->calls->probe_cost_ns) {
			least_cost = std::min(least_cost, *row->calls->probe_cost_ns);
			most_cost = std::max(most_cost, *row->calls->probe_cost_ns);
		}
	}
	for (const EventRows &rows : report.events) {
		if (rows.front().is_by_function()) {
			write_functions(out, report, rows);
			continue;
		}
		for (const CountRow &row : rows)
			write_count(out, report, row);
	}
	if (!most_cost)
		return;
	const std::string least = duration_text(least_cost), most = duration_text(most_cost);
	end_paragraph(out);
	out += "       The probes' own cost, " + (least == most ? "" : least + " to ") + most +
	       " a call, has been taken off.\n";
}

std::string cell(std::optional<uint64_t> figure)
{
	return format(" %9s", figure ? std::to_string(*figure).c_str() : "-");
}

void write_programs(std::string &out, const Report &report)
{
	out += format("\n BPF programs, on all CPUs, after %.3f seconds:\n\n",
		      double(report.end_ns) / NS_PER_SECOND);
	out += format("%7s %12s %9s %9s %9s %9s  %s\n", "id", "runs", "mean ns", "p50 ns", "p99 ns",
		      "% of CPU", "program");
	for (const EventRows &rows : report.events) {
		const CountRow &row = rows.front();
		const ProgramFigures &program = *row.program;
		out += format("%7u %12s", program.id, count_text(row).c_str()) +
		       cell(program.mean_ns) + cell(program.p50_ns) + cell(program.p99_ns) +
		       format(" %9.3f  %s", program.cpu_percent, label_of(row).c_str());
		if (program.skipped)
			out += format("  (%" PRIu64 " nested runs skipped)", program.skipped);
		out += program.note.empty() ? "\n" : "  (" + printable(program.note) + ")\n";
	}
	out += '\n';
	if (!report.is_first)
		return;

	const ProgramFloor &floor = *report.program_floor;
	out += format(" Floor: an empty program measures a mean of %" PRIu64 " ns", floor.mean_ns);
	if (floor.p50_ns)
		out += format(" and a p50 of %" PRIu64 " ns.\n Timing a run adds %" PRIu64
			      " ns to it, which the mean and the share of one CPU leave out",
			      floor.p50_ns, floor.timer_ns);
	out += ".\n\n";
}

} // namespace

void write_text_report(std::string &out, const Report &report)
{
	if (report.program_floor)
		return write_programs(out, report);
	if (report.is_interval) {
		if (report.is_first)
			out += format("#%15s %18s unit events\n", "time", "counts");
		return write_counts(out, report);
	}

	const Average &seconds = report.seconds;
	out += "\n Performance counter stats for " + printable(report.subject);
	if (report.repeated())
		out += format(" (%" PRIu64 " runs)", seconds.count());
	write_counts(out += ":\n\n", report);
	if (report.repeated())
		out += format("\n%18.6f +- %.6f seconds time elapsed  ( +-%6.2f%% )\n\n",
			      seconds.mean(), seconds.standard_error(), seconds.relative_error());
	else
		out += format("\n%18.9f seconds time elapsed\n\n", seconds.mean());
}

} // namespace nee
