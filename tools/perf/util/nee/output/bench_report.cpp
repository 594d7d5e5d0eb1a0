// SPDX-License-Identifier: GPL-2.0
#include "nee/output/bench_report.hpp"

#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/output/json.hpp"

namespace nee {
namespace {

const char *json_bool(bool value)
{
	return value ? "true" : "false";
}

std::string json_of(const Percentiles &times)
{
	return format(R"({"p50_ns": %)" PRIu64 R"(, "p99_ns": %)" PRIu64 R"(, "samples": %)" PRIu64
		      "}",
		      times.p50, times.p99, times.samples);
}

std::string line_of(const char *state, const Percentiles &times)
{
	return format("  %-10s %9" PRIu64 " %9" PRIu64 " %10" PRIu64 "\n", state, times.p50,
		      times.p99, times.samples);
}

std::string interval_of(const Shift &added)
{
	return format("%+.1f to %+.1f", added.low, added.high);
}

std::string conditions_of(const BenchReport &report)
{
	return format("CPU %d, %s, %" PRIu64 " rounds; each time includes %" PRIu64
		      " ns of reading the clock\n",
		      report.bench.cpu(), report.bench.real_time() ? "SCHED_FIFO" : "no SCHED_FIFO",
		      report.method.rounds, report.bench.floor_ns());
}

} // namespace

void BenchRow::compare(const Timings &timings, bool alternated)
{
	baseline = percentiles_of(timings.detached);
	attached = percentiles_of(timings.attached);
	added = (alternated ? shift_of_pairs : shift_of_groups)(timings.detached, timings.attached);
}

std::string BenchReport::json(const BenchRow &row) const
{
	std::string text = R"({"workload": )" + json_string(row.workload) + R"(, "hook": )" +
			   json_string(row.hook);
	const auto member = [&](const char *key, const std::string &value) {
		text += format(R"(, "%s": %s)", key, value.c_str());
	};
	const bool measured = row.unavailable.empty();

	member("baseline", measured ? json_of(row.baseline) : "null");
	member("attached", measured ? json_of(row.attached) : "null");
	if (!measured) {
		member("unavailable", json_string(row.unavailable));
		return text + "}\n";
	}
	member("added_ns", format("%.2f", row.added.estimate));
	member("added_low_ns", format("%.2f", row.added.low));
	member("added_high_ns", format("%.2f", row.added.high));
	member("within_noise", json_bool(row.added.within_noise()));
	member("fired", row.fired ? json_bool(*row.fired) : "null");

	std::string programs;
	for (const std::string &program : row.programs)
		programs += (programs.empty() ? "" : ", ") + json_string(program);
	member("programs", "[" + programs + "]");
	if (!row.verdict.empty())
		member("verdict", json_string(row.verdict));
	member("rounds", std::to_string(method.rounds));
	member("cpu", std::to_string(bench.cpu()));
	member("sched_fifo", json_bool(bench.real_time()));
	member("clock_ns", std::to_string(bench.floor_ns()));
	return text + "}\n";
}

std::string BenchReport::text(const BenchRow &row) const
{
	const bool hooked = row.hook != BenchRow::NO_HOOK;
	std::string text = row.workload +
			   (hooked ? " with " + printable(row.hook) : " with no hook, twice") +
			   "\n" + conditions_of(*this);

	text += format("\n  %-10s %9s %9s %10s\n", "", "p50 ns", "p99 ns", "samples");
	text += line_of("baseline", row.baseline);
	text += line_of(hooked ? "attached" : "again", row.attached);
	text += format("\n  added: %+.1f ns a call (95%% confidence interval: %s)%s\n",
		       row.added.estimate, interval_of(row.added).c_str(),
		       row.added.within_noise() ? ", which is within noise" : "");
	for (const std::string &program : row.programs)
		text += "  fired: " + printable(program) + "\n";
	if (!row.verdict.empty())
		text += "  verdict: " + row.verdict + "\n";
	return text + "\n";
}

std::string BenchReport::table_heading() const
{
	return "What a counting BPF program adds to a call, in nanoseconds\n" +
	       conditions_of(*this) +
	       format("\n%-15s %-9s %9s %9s %9s %10s  %s\n", "hook", "workload", "baseline", "p50",
		      "p99", "added", "95% confidence interval");
}

std::string BenchReport::table_line(const BenchRow &row)
{
	const std::string start = format("%-15s %-9s ", row.hook.c_str(), row.workload.c_str());
	if (!row.unavailable.empty())
		return start + "not available: " + printable(row.unavailable) + "\n";
	return start + format("%9" PRIu64 " %9" PRIu64 " %9" PRIu64 " %+10.1f  %s%s\n",
			      row.baseline.p50, row.attached.p50, row.attached.p99,
			      row.added.estimate, interval_of(row.added).c_str(),
			      row.added.within_noise() ? ", within noise" : "");
}

} // namespace nee
