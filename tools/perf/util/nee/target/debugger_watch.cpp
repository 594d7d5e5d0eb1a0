// SPDX-License-Identifier: GPL-2.0
#include "nee/target/debugger_watch.hpp"

#include <algorithm>

#include "nee/target/status_file.hpp"

namespace nee {
namespace {

constexpr uint64_t LEAST_HOLD = 5 * NS_PER_MS;

// Of a thread. A main thread that has exited stays a zombie while the others run.
bool is_in_state(pid_t tid, std::string_view states)
{
	const Result<ProcessStat> stat = read_process_stat(tid);
	return stat && states.find(stat->state) != states.npos;
}

// Its tracers are named perf-nee-*, or are threads of perf itself.
bool is_perf(pid_t tracer)
{
	const Result<ProcessStat> stat = read_process_stat(tracer);
	return stat && starts_with(stat->name, "perf");
}

} // namespace

bool DebuggerWatch::holds(const Process &process)
{
	const pid_t tid = process.live_thread();
	const Result<std::string> status =
		is_in_state(tid, "t") ? read_file(format("/proc/%d/status", tid)) : Error();
	if (!status) {
		since_ = 0;
		return false;
	}
	const uint64_t now = monotonic_ns();
	const uint64_t switches = status_number(*status, "voluntary_ctxt_switches:");
	if (std::exchange(switches_, switches) != switches || !since_)
		since_ = now;
	if (now - since_ < LEAST_HOLD || is_perf(pid_t(status_number(*status, "TracerPid:"))))
		return false;
	const std::vector<pid_t> threads = list_ids(format("/proc/%d/task", process.pid()));
	return std::all_of(threads.begin(), threads.end(),
			   [](pid_t thread) { return is_in_state(thread, "tZ"); });
}

} // namespace nee
