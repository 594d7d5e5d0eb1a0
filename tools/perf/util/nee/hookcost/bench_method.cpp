// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/bench_method.hpp"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>
#include <sys/resource.h>
#include <utility>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint64_t WARM_UP_DIVISOR = 10;
// Few enough to hold a descriptor for each.
constexpr int64_t TRIAL_CALLS = 200;
constexpr size_t TRIALS = 5;

volatile sig_atomic_t interrupted;

// Notices when the CPU is given to another task, or by a hypervisor to another machine. One such
// gap of a few milliseconds would outweigh a hook's cost over a whole round.
class CpuLoss {
public:
	explicit CpuLoss(const Workload &workload)
		: soft_interrupts_(workload.runs_soft_interrupts())
	{
	}

	// How much of the call that ran from `start` to `end` was lost. It must see every call.
	uint64_t during(uint64_t start, uint64_t end)
	{
		const uint64_t previous_end = std::exchange(previous_end_, end);
		if (end - previous_end < SHORTEST_GAP_NS && end - last_.wall < CHECK_EVERY_NS)
			return 0;
		const Clocks before = std::exchange(last_, Clocks::read());
		previous_end_ = last_.wall;

		// A hook that makes the caller sleep is charged for that. And some kernels leave
		// soft interrupts out of a thread's time, though the hook may run in them.
		if (last_.sleeps != before.sleeps ||
		    (soft_interrupts_ && last_.preemptions == before.preemptions))
			return 0;
		const int64_t lost = int64_t(last_.wall - before.wall - (last_.cpu - before.cpu)) -
				     int64_t(start - previous_end) - int64_t(last_.wall - end);
		return lost < int64_t(SHORTEST_GAP_NS) ? 0 : std::min<uint64_t>(lost, end - start);
	}

private:
	static constexpr uint64_t SHORTEST_GAP_NS = 50000;
	// So that short gaps do not add up, and get taken for a long one.
	static constexpr uint64_t CHECK_EVERY_NS = 2 * NS_PER_MS;

	struct Clocks {
		uint64_t wall, cpu;
		long sleeps, preemptions;

		static Clocks read()
		{
			rusage usage = {};
			timespec cpu = {};
			getrusage(RUSAGE_THREAD, &usage);
			clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
			return {monotonic_ns(), cpu.tv_sec * NS_PER_SECOND + cpu.tv_nsec,
				usage.ru_nvcsw, usage.ru_nivcsw};
		}
	};

	const bool soft_interrupts_;
	Clocks last_ = Clocks::read();
	uint64_t previous_end_ = last_.wall;
};

struct Nothing : Workload {
	Nothing() : Workload("nothing") {}
	long call() override { return 0; }
};

std::string setting(const char *path)
{
	const Result<std::string> text = read_file(path);
	return text ? std::string(trim(*text)) : "";
}

std::vector<int64_t> runs_of(const std::vector<LoadedProgram> &programs)
{
	std::vector<int64_t> runs;
	for (const LoadedProgram &program : programs)
		runs.push_back(int64_t(program.totals().runs));
	return runs;
}

// Each program's runs during some calls, less its runs during an equally long pause, which other
// tasks must have caused.
Result<std::vector<int64_t>> extra_runs(Workload &workload,
					const std::vector<LoadedProgram> &programs)
{
	std::vector<long> results;
	results.reserve(TRIAL_CALLS);
	for (int call = 0; call < TRIAL_CALLS; call++)
		NEE_CHECK(workload.prepare());
	std::vector<int64_t> runs = runs_of(programs);
	const uint64_t start = monotonic_ns();
	long result = 0;
	while (results.size() < TRIAL_CALLS && (result = workload.call()) >= 0)
		results.push_back(result);
	const int code = errno;
	const uint64_t length = monotonic_ns() - start;
	const std::vector<int64_t> after_calls = runs_of(programs);
	for (const uint64_t end = monotonic_ns() + length; monotonic_ns() < end;)
		continue;
	const std::vector<int64_t> after_pause = runs_of(programs);

	for (const long held : results)
		workload.release(held);
	if (result < 0)
		return fail("%s failed: %s", workload.name().c_str(), strerror(code));
	for (size_t index = 0; index < runs.size(); index++)
		runs[index] = 2 * after_calls[index] - runs[index] - after_pause[index];
	return runs;
}

} // namespace

// Pins the thread and gives it SCHED_FIFO. That lasts for one round only, so that neither the
// work of attaching nor a child process has them.
class Bench::QuietCpu {
public:
	explicit QuietCpu(const Bench &bench) : allowed_(bench.allowed_)
	{
		cpu_set_t one;
		CPU_ZERO(&one);
		CPU_SET(bench.cpu_, &one);
		pinned = !sched_setaffinity(0, sizeof(one), &one);

		const sched_param lowest = {sched_get_priority_min(SCHED_FIFO)};
		sched_getparam(0, &priority_);
		real_time = policy_ == SCHED_FIFO || !sched_setscheduler(0, SCHED_FIFO, &lowest);
	}
	QuietCpu(const QuietCpu &) = delete;
	~QuietCpu()
	{
		sched_setscheduler(0, policy_, &priority_);
		sched_setaffinity(0, sizeof(allowed_), &allowed_);
	}

	bool pinned;
	bool real_time;

private:
	const cpu_set_t &allowed_;
	const int policy_ = sched_getscheduler(0);
	sched_param priority_ = {};
};

Result<std::unique_ptr<Bench>> Bench::open(const Method &method)
{
	std::unique_ptr<Bench> bench(new Bench);
	bench->method_ = method;
	NEE_CHECK(bench->choose_cpu());
	bench->samples_.resize(method.calls / method.rounds + 1);
	bench->check_machine();

	for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
		struct sigaction action = {}, before;
		action.sa_handler = [](int) { interrupted = true; };
		action.sa_flags = SA_RESTART;
		if (!sigaction(number, nullptr, &before) && before.sa_handler != SIG_IGN &&
		    !sigaction(number, &action, nullptr))
			bench->callers_actions_.emplace_back(number, before);
	}
	Nothing nothing{};
	bench->floor_ns_ = percentiles_of(Rounds{NEE_TRY(bench->time_round(nothing, 0))}).p50;
	return bench;
}

Bench::~Bench()
{
	for (const auto &[number, action] : callers_actions_)
		sigaction(number, &action, nullptr);
	munlock(samples_.data(), samples_.size() * sizeof(samples_[0]));
}

Status Bench::choose_cpu()
{
	if (sched_getaffinity(0, sizeof(allowed_), &allowed_))
		return fail_errno("cannot tell which CPUs may be used");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		cpu_ = CPU_ISSET(cpu, &allowed_) ? cpu : cpu_;
	cpu_ = method_.cpu.value_or(cpu_);

	// An isolated CPU is not in our mask, and is the best one to ask for.
	const QuietCpu trial(*this);
	real_time_ = trial.real_time;
	return trial.pinned ? Status() : fail("CPU %d is not online, or not ours to use", cpu_);
}

void Bench::check_machine()
{
	if (!real_time_)
		warnings_.emplace_back(
			"SCHED_FIFO is not permitted, so other tasks can disturb the "
			"calls; it needs CAP_SYS_NICE or ulimit -r");
	if (mlock(samples_.data(), samples_.size() * sizeof(samples_[0])))
		warnings_.emplace_back("the samples cannot be locked in memory; see ulimit -l");

	const std::string clock =
		setting("/sys/devices/system/clocksource/clocksource0/current_clocksource");
	if (!clock.empty() && !contains(clock, "tsc") && clock != "kvm-clock" && clock != "xen")
		warnings_.push_back("the vDSO cannot read the clock source " + clock +
				    ", so each reading is a system call");
	if (setting("/proc/sys/kernel/bpf_stats_enabled") == "1")
		warnings_.emplace_back("kernel.bpf_stats_enabled is 1, which adds to each BPF run");
}

Result<Round> Bench::time_round(Workload &workload, uint64_t index)
{
	if (interrupted)
		return fail("interrupted");
	const size_t calls =
		method_.calls / method_.rounds + (index < method_.calls % method_.rounds);
	{
		const QuietCpu quiet(*this);
		if (!quiet.pinned)
			return fail("CPU %d can no longer be used", cpu_);
		// After a fork, even locked pages fault on the first write.
		std::fill(samples_.begin(), samples_.end(), 0);

		CpuLoss loss(workload);
		for (size_t call = 0; call < calls; call++) {
			NEE_CHECK(workload.prepare());
			const uint64_t start = monotonic_ns();
			const long result = workload.call();
			const uint64_t end = monotonic_ns();
			if (result < 0)
				return fail_errno("%s failed", workload.name().c_str());
			samples_[call] = std::min<uint64_t>(end - start - loss.during(start, end),
							    UINT32_MAX);
			workload.release(result);
		}
	}
	return Round(samples_.begin() + calls / WARM_UP_DIVISOR, samples_.begin() + calls);
}

Status Bench::alternate(Workload &workload, BenchHook &hook, Timings &timings)
{
	for (uint64_t index = 0; index < method_.rounds; index++) {
		timings.detached.push_back(NEE_TRY(time_round(workload, index)));
		NEE_CHECK(hook.attach());
		Result<Round> round = time_round(workload, index);
		NEE_CHECK(hook.detach());
		timings.attached.push_back(NEE_TRY(std::move(round)));
	}
	return {};
}

Result<Rounds> Bench::repeat(Workload &workload)
{
	Rounds rounds{};
	for (uint64_t index = 0; index < method_.rounds; index++)
		rounds.push_back(NEE_TRY(time_round(workload, index)));
	return rounds;
}

Result<std::vector<const LoadedProgram *>>
Bench::programs_run_by(Workload &workload, const std::vector<LoadedProgram> &programs)
{
	// Counting makes each run longer, so it is never on while calls are timed.
	const Fd counting = NEE_TRY(enable_run_totals());
	const QuietCpu quiet(*this);
	std::vector<size_t> votes(programs.size());
	for (size_t trial = 0; trial < TRIALS; trial++) {
		const std::vector<int64_t> runs = NEE_TRY(extra_runs(workload, programs));
		for (size_t index = 0; index < runs.size(); index++)
			votes[index] += runs[index] >= TRIAL_CALLS / 2;
	}

	std::vector<const LoadedProgram *> found;
	for (size_t index = 0; index < votes.size(); index++) {
		if (votes[index] > TRIALS / 2)
			found.push_back(&programs[index]);
	}
	return found;
}

} // namespace nee
