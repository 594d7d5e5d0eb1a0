/* SPDX-License-Identifier: GPL-2.0 */
/* One program, which adds one to a per-CPU counter, on each kind of hook. */
#ifndef PERF_NEE_HOOKCOST_COUNTING_HOOKS_HPP
#define PERF_NEE_HOOKCOST_COUNTING_HOOKS_HPP

#include <functional>

#include "nee/bpf/assembler.hpp"
#include "nee/hookcost/bench_method.hpp"

namespace nee {

struct HookKind {
	const char *name;
	bool on_function; // it sits on function_workload(), and not on getppid
	// Loads the program. Fails, saying why, if the kernel lacks the kind.
	std::function<Result<std::unique_ptr<BenchHook>>(const PerCpuValue &counter)> prepare;
};

// In the order in which to measure them.
std::vector<HookKind> hook_kinds();

} // namespace nee

#endif
