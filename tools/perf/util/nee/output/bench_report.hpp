/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_BENCH_REPORT_HPP
#define PERF_NEE_OUTPUT_BENCH_REPORT_HPP

#include <optional>
#include <string>

#include "nee/hookcost/bench_method.hpp"

namespace nee {

// What one hook adds to one workload.
struct BenchRow {
	static constexpr const char *NO_HOOK = "none";

	std::string workload;
	std::string hook;
	std::string unavailable = {}; // why nothing below was measured
	Overhead overhead{};
	std::optional<bool> fired = {}; // unless that was not checked
	std::vector<std::string> programs = {};
	std::string verdict = {}; // of an XDP program
};

struct BenchReport {
	const Bench &bench;

	std::string json(const BenchRow &row) const;
	std::string text(const BenchRow &row) const;
	// --hooks prints a table instead.
	std::string table_heading(size_t rounds) const;
	static std::string table_line(const BenchRow &row);
};

} // namespace nee

#endif
