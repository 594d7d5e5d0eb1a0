// SPDX-License-Identifier: GPL-2.0
#include "nee/output/program_runs.hpp"

#include <algorithm>
#include <cinttypes>
#include <cmath>

#include "nee/base/text.hpp"
#include "nee/output/json.hpp"

namespace nee {
namespace {

using Figure = std::optional<uint64_t>;

Figure if_any(uint64_t count, double value)
{
	return count ? Figure(std::llround(value)) : std::nullopt;
}

std::string cell(Figure figure)
{
	return format(" %9s", figure ? std::to_string(*figure).c_str() : "-");
}

} // namespace

// The timer's cost is an estimate, so it may take a run down to the floor and no further.
double ProgramRuns::own_ns(const Row &row) const
{
	const double measured = double(row.totals.ns);
	const double least = std::min(measured, double(row.totals.runs) * double(floor.mean_ns));
	return std::max(measured - double(row.times.samples) * double(floor.timer_ns), least);
}

double ProgramRuns::cpu_percent(const Row &row) const
{
	return 100 * own_ns(row) / double(std::max<uint64_t>(elapsed_ns, 1));
}

std::vector<CountRow> ProgramRuns::counts() const
{
	std::vector<CountRow> counts;
	for (const Row &row : rows) {
		CountRow &count = counts.emplace_back();
		const uint64_t runs = row.totals.runs, timed = row.times.samples;
		const std::string share = format("%.4f", cpu_percent(row));

		count.event = row.program.name;
		count.value.add(double(runs));
		count.enabled.add(double(elapsed_ns));
		count.running.add(double(elapsed_ns));
		count.add_number("id", row.program.id);
		count.add_number("mean_ns", if_any(runs, own_ns(row) / double(runs)));
		count.extras.push_back({"cpu_percent", share, share});
		count.add_number("p50_ns", if_any(timed, double(row.times.p50)));
		count.add_number("p99_ns", if_any(timed, double(row.times.p99)));
		count.add_number("mean_floor_ns", floor.mean_ns);
		count.add_number("p50_floor_ns", if_any(timed, double(floor.p50_ns)));
		count.add_number("timer_ns", if_any(timed, double(floor.timer_ns)));
		count.add_number("skipped", row.totals.skipped);
		count.extras.push_back({"note", json_or_null(row.note), row.note});
	}
	return counts;
}

std::string ProgramRuns::table() const
{
	std::string text = format("%7s %12s %9s %9s %9s %9s  %s\n", "id", "runs", "mean ns",
				  "p50 ns", "p99 ns", "% of CPU", "program");
	for (const Row &row : rows) {
		const uint64_t runs = row.totals.runs, timed = row.times.samples;
		text += format("%7u %12" PRIu64, row.program.id, runs) +
			cell(if_any(runs, own_ns(row) / double(runs))) +
			cell(if_any(timed, double(row.times.p50))) +
			cell(if_any(timed, double(row.times.p99))) +
			format(" %9.3f  %s", cpu_percent(row), printable(row.program.name).c_str());
		if (row.totals.skipped)
			text += format("  (%" PRIu64 " nested runs skipped)", row.totals.skipped);
		text += row.note.empty() ? "\n" : "  (" + printable(row.note) + ")\n";
	}
	return text;
}

std::string ProgramRuns::floor_text() const
{
	std::string text =
		format(" Floor: an empty program measures a mean of %" PRIu64 " ns", floor.mean_ns);
	if (!floor.p50_ns)
		return text + ".\n";
	return text + format(" and a p50 of %" PRIu64 " ns.\n Timing a run adds %" PRIu64
			     " ns to it, which the mean and the share of one CPU leave out.\n",
			     floor.p50_ns, floor.timer_ns);
}

} // namespace nee
