/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_BREAKPOINT_DEBUG_REGISTERS_HPP
#define PERF_NEE_BACKEND_BREAKPOINT_DEBUG_REGISTERS_HPP

#include <vector>

#include "nee/backend/sample_outlet.hpp"

namespace nee {

// Each takes one of the four debug registers in every thread of a process, future threads
// included, until its events are closed or the process execs. ENOSPC if none is free.

// The events count the hits.
Result<std::vector<Fd>> count_at(pid_t pid, uint64_t address);
// They sample them too.
Result<std::vector<Fd>> sample_at(pid_t pid, uint64_t address, SampleOutlet &outlet);
// They run a BPF_PROG_TYPE_PERF_EVENT.
Result<std::vector<Fd>> run_at(pid_t pid, uint64_t address, const Fd &program);

} // namespace nee

#endif
