// SPDX-License-Identifier: GPL-2.0
#include "nee/output/bench_report.hpp"

#include <cinttypes>

#include "nee/base/json.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

void write_times(Json &json, const char *state, const Percentiles &times)
{
	json.key(state)
		.begin_object()
		.member("p50_ns", times.p50)
		.member("p99_ns", times.p99)
		.member("samples", times.samples)
		.member("mean_ns", Json::Fixed{times.mean, 2})
		.end_object();
}

void write_shift(Json &json, const std::string &name, const Shift &shift)
{
	json.member(name + "_ns", Json::Fixed{shift.estimate, 2})
		.member(name + "_low_ns", Json::Fixed{shift.low, 2})
		.member(name + "_high_ns", Json::Fixed{shift.high, 2});
}

std::string line_of(const char *state, const Percentiles &times)
{
	return format("  %-10s %9" PRIu64 " %9" PRIu64 " %11.1f %10" PRIu64 "\n", state, times.p50,
		      times.p99, times.mean, times.samples);
}

std::string interval_of(const Shift &added)
{
	return format("%+.1f to %+.1f", added.low, added.high);
}

std::string sentence_of(const char *label, const char *which_call, const Shift &added)
{
	return format("  %s: %+.1f ns %s (95%% confidence interval: %s)%s\n", label, added.estimate,
		      which_call, interval_of(added).c_str(),
		      added.within_noise() ? ", which is within noise" : "");
}

std::string conditions_of(const Bench &bench, size_t rounds)
{
	return format("CPU %d, %s, %zu rounds; each time includes %" PRIu64
		      " ns of reading the clock\n",
		      bench.cpu(), bench.real_time() ? "SCHED_FIFO" : "no SCHED_FIFO", rounds,
		      bench.floor_ns());
}

} // namespace

std::string BenchReport::json(const BenchRow &row) const
{
	const Overhead &overhead = row.overhead;
	std::string line;
	Json json(line);
	json.begin_object().member("workload", row.workload).member("hook", row.hook);
	if (!row.unavailable.empty()) {
		json.member("baseline", nullptr).member("attached", nullptr);
		json.member("unavailable", row.unavailable).end_object();
		return line + "\n";
	}

	write_times(json, "baseline", overhead.baseline);
	write_times(json, "attached", overhead.attached);
	write_shift(json, "added", overhead.mean);
	json.member("within_noise", overhead.mean.within_noise());
	write_shift(json, "typical", overhead.typical);
	json.member("fired", row.fired).key("programs").array(row.programs);
	if (!row.verdict.empty())
		json.member("verdict", row.verdict);
	json.member("rounds", overhead.rounds)
		.member("cpu", bench.cpu())
		.member("sched_fifo", bench.real_time())
		.member("clock_ns", bench.floor_ns())
		.end_object();
	return line + "\n";
}

std::string BenchReport::text(const BenchRow &row) const
{
	const Overhead &overhead = row.overhead;
	const bool hooked = row.hook != BenchRow::NO_HOOK;
	std::string text = row.workload +
			   (hooked ? " with " + printable(row.hook) : " with no hook, twice") +
			   "\n" + conditions_of(bench, overhead.rounds);

	text += format("\n  %-10s %9s %9s %11s %10s\n", "", "p50 ns", "p99 ns", "mean ns",
		       "samples");
	text += line_of("baseline", overhead.baseline);
	text += line_of(hooked ? "attached" : "again", overhead.attached) + "\n";
	text += sentence_of("added", "a call on average", overhead.mean);
	text += sentence_of("typical", "a call in the middle half", overhead.typical);
	for (const std::string &program : row.programs)
		text += "  fired: " + printable(program) + "\n";
	if (!row.verdict.empty())
		text += "  verdict: " + row.verdict + "\n";
	return text + "\n";
}

std::string BenchReport::table_heading(size_t rounds) const
{
	return "What a counting BPF program adds to a call, in nanoseconds\n" +
	       conditions_of(bench, rounds) +
	       format("\n%-15s %-9s %9s %9s %9s %10s %10s  %s\n", "hook", "workload", "baseline",
		      "p50", "p99", "typical", "added", "95% confidence interval");
}

std::string BenchReport::table_line(const BenchRow &row)
{
	const Overhead &overhead = row.overhead;
	const std::string start = format("%-15s %-9s ", row.hook.c_str(), row.workload.c_str());
	if (!row.unavailable.empty())
		return start + "not available: " + printable(row.unavailable) + "\n";
	return start + format("%9" PRIu64 " %9" PRIu64 " %9" PRIu64 " %+10.1f %+10.1f  %s%s\n",
			      overhead.baseline.p50, overhead.attached.p50, overhead.attached.p99,
			      overhead.typical.estimate, overhead.mean.estimate,
			      interval_of(overhead.mean).c_str(),
			      overhead.mean.within_noise() ? ", within noise" : "");
}

} // namespace nee
