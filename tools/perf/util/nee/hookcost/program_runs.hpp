/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_HOOKCOST_PROGRAM_RUNS_HPP
#define PERF_NEE_HOOKCOST_PROGRAM_RUNS_HPP

#include "nee/hookcost/loaded_programs.hpp"
#include "nee/measure/measurement.hpp"

namespace nee {

// How often the chosen BPF programs run, on all CPUs, and for how long. With `percentiles`,
// a RunTimer is attached to each.
std::unique_ptr<Measurement> measure_program_runs(ProgramChoice choice, bool percentiles);

} // namespace nee

#endif
