/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_PROGRAM_RUNS_HPP
#define PERF_NEE_OUTPUT_PROGRAM_RUNS_HPP

#include <string>
#include <vector>

#include "nee/hookcost/run_timer.hpp"
#include "nee/output/counts.hpp"

namespace nee {

// What perf nee stat --bpf-prog found in some stretch of time.
struct ProgramRuns {
	struct Row {
		const LoadedProgram &program;
		RunTotals totals; // as the kernel has them, with the timer's cost
		Percentiles times;
		std::string note;
	};

	std::vector<Row> rows;
	RunFloor floor;
	uint64_t elapsed_ns;

	// For CSV and JSON.
	std::vector<CountRow> counts() const;
	std::string table() const;
	std::string floor_text() const;

private:
	double own_ns(const Row &row) const;
	double cpu_percent(const Row &row) const;
};

} // namespace nee

#endif
