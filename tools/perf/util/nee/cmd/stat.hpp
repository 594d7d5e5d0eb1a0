/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_STAT_HPP
#define PERF_NEE_CMD_STAT_HPP

#include <string>

#include "nee/base/system.hpp"
#include "nee/cmd/options.hpp"
#include "nee/output/counts.hpp"

namespace nee {

struct StatOptions : RunOptions {
	CountFormat format;
	std::string output;
	bool append = false;
	uint64_t interval_ms = 0;
	uint64_t repeat = 1; // zero for ever
	bool latency = false;
	std::string by;
	uint64_t map_entries = 16384;
	std::string bpf_programs;
	bool no_percentiles = false;

	// Whether events are only counted.
	bool is_plain() const { return !latency && by.empty() && bpf_programs.empty(); }
};

// Standard error, or the file of -o.
class StatOutput {
public:
	explicit StatOutput(const StatOptions &options) : options_(options) {}

	// Not before the events have opened, so that bad input leaves an earlier file alone.
	Status open();
	// Does nothing after a failure.
	void print(const std::string &text);
	// Those of the interval that ends now, or without -I, of the run.
	void print_rows(uint64_t elapsed_ns, const Result<std::vector<CountRow>> &rows);
	// Those of --bpf.
	void print_maps();
	void give_up(const Error &cause);
	// The first failure.
	const Status &status() const { return status_; }

private:
	const StatOptions &options_;
	Fd file_;
	Status status_;
};

struct Counter;
struct Reading;
// Adds what a counter counted in one run or interval; `armed` is for a probe.
void add_reading(CountRow &row, const Counter &counter, const Reading &reading, bool armed);

// What a heading calls the target.
std::string subject_of(const Target &target);

// --latency, where some events are probes.
Result<int> stat_latency(StatOptions options);
// --by, and --latency of system calls.
Result<int> stat_aggregated(StatOptions options);
// --bpf-prog.
Result<int> stat_bpf_programs(StatOptions options);

} // namespace nee

#endif
