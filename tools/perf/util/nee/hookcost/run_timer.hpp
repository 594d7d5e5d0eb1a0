/* SPDX-License-Identifier: GPL-2.0 */
/* Times each run of a loaded program, with an fentry and an fexit program on it. */
#ifndef PERF_NEE_HOOKCOST_RUN_TIMER_HPP
#define PERF_NEE_HOOKCOST_RUN_TIMER_HPP

#include "nee/base/histogram.hpp"
#include "nee/bpf/assembler.hpp"
#include "nee/hookcost/loaded_programs.hpp"
#include "nee/hookcost/statistics.hpp"

namespace nee {

class RunTimer {
public:
	// Fails, saying why, where fentry cannot attach.
	static Result<RunTimer> attach(const LoadedProgram &program);
	// Whether it is one of the programs that do this measuring.
	static bool is_ours(const LoadedProgram &program);

	// The times of the runs since the last call, each to within 1/32.
	Result<Histogram> take_times();

private:
	RunTimer() = default;

	PerCpuValue value_;
	std::vector<uint64_t> taken_; // its words at the last take_times()
	Fd exit_;
	Fd entry_;
};

// What is measured of a program that does nothing. The last two are zero without a RunTimer.
struct RunFloor {
	uint64_t mean_ns = 0;  // by RunTotals, with no timer
	uint64_t p50_ns = 0;   // by a timer
	uint64_t timer_ns = 0; // what that adds to each run, and so to RunTotals

	// RunTotals must be on.
	static Result<RunFloor> measure(bool with_timer);
};

} // namespace nee

#endif
