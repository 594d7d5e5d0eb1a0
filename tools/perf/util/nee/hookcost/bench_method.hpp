/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Times a workload's calls one by one, in rounds with a hook and rounds without. A round runs
 * on one CPU under SCHED_FIFO and writes only to locked memory, and time for which the thread
 * lost that CPU is taken out.
 */
#ifndef PERF_NEE_HOOKCOST_BENCH_METHOD_HPP
#define PERF_NEE_HOOKCOST_BENCH_METHOD_HPP

#include <csignal>
#include <optional>
#include <sched.h>

#include "nee/hookcost/bench_workload.hpp"
#include "nee/hookcost/loaded_programs.hpp"
#include "nee/hookcost/overhead.hpp"

namespace nee {

// What is measured. The base class is no hook at all, for comparing two baselines.
class BenchHook {
public:
	virtual ~BenchHook() = default;

	virtual Status attach() { return {}; }
	virtual Status detach() { return {}; }
};

struct Method {
	static constexpr uint64_t LEAST_CALLS_A_ROUND = 10;
	static constexpr uint64_t MAX_CALLS = 10000000;

	uint64_t calls = 100000; // in each state, those that are discarded included
	uint64_t rounds = 10;
	std::optional<int> cpu; // otherwise the last that we may use
};

// While it lives, SIGINT, SIGTERM and SIGHUP end a measurement after its current
// round, so that the hook is still detached.
class Bench {
public:
	static Result<std::unique_ptr<Bench>> open(const Method &method);
	~Bench();

	// Adds detached and attached rounds in turn. It starts and ends detached.
	Status alternate(Workload &workload, BenchHook &hook, Timings &timings);
	// The rounds of one state.
	Result<Rounds> repeat(Workload &workload);
	// Those of the programs that the workload makes run. Fails if the kernel will not count.
	Result<std::vector<const LoadedProgram *>>
	programs_run_by(Workload &workload, const std::vector<LoadedProgram> &programs);

	int cpu() const { return cpu_; }
	bool real_time() const { return real_time_; }
	// What a call that does nothing measures.
	uint64_t floor_ns() const { return floor_ns_; }
	// Where this machine falls short of the method.
	const std::vector<std::string> &warnings() const { return warnings_; }

private:
	class QuietCpu;

	Bench() = default;
	Status choose_cpu();
	void check_machine();
	Result<Round> time_round(Workload &workload, uint64_t index);

	Method method_;
	int cpu_ = 0;
	cpu_set_t allowed_;
	bool real_time_ = false;
	uint64_t floor_ns_ = 0;
	Round samples_; // locked in memory
	std::vector<std::pair<int, struct sigaction>> callers_actions_;
	std::vector<std::string> warnings_;
};

} // namespace nee

#endif
