// SPDX-License-Identifier: GPL-2.0
#include <cinttypes>

#include "nee/cmd/bench.hpp"
#include "nee/hookcost/counting_hooks.hpp"

namespace nee {

Status bench_hook_kinds(const BenchOptions &options, Bench &bench, BenchOutput &output)
{
	for (const HookKind &kind : hook_kinds()) {
		const PerCpuValue counter = NEE_TRY(PerCpuValue::create("nee_count", 1));
		const auto workload = kind.on_function ? function_workload() : getppid_workload();
		const Result<std::unique_ptr<BenchHook>> hook = kind.prepare(counter);
		BenchRow row = {workload->name(), kind.name};
		Timings timings{};

		if (hook) {
			timings = NEE_TRY(time_hook(options, bench, *workload, **hook));
			const uint64_t runs = NEE_TRY(counter.sum())[0];
			if (runs < options.method.calls)
				return fail("the %s fired %" PRIu64 " times in %" PRIu64 " calls",
					    kind.name, runs, options.method.calls);
			row.fired = true;
		} else {
			row.unavailable = hook.error().message;
		}
		NEE_CHECK(output.add(row, kind.name, timings));
	}
	return {};
}

} // namespace nee
