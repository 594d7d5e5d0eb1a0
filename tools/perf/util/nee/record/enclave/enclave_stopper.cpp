// SPDX-License-Identifier: GPL-2.0
#include "nee/record/enclave/enclave_stopper.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fcntl.h>
#include <map>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nee/arch/x86_64/enclave_abi.hpp"
#include "nee/backend/event_opener.hpp"
#include "nee/base/text.hpp"
#include "nee/env/sgx/enclave_threads.hpp"
#include "nee/measure/sample_ring.hpp"
#include "nee/target/process.hpp"
#include "nee/target/ptrace.hpp"
#include "nee/target/threads.hpp"

namespace nee {
namespace {

// Once a tick has found a thread in an enclave, it is stopped at every tick for this long. A stop
// comes a little after its tick, so stopping only at such ticks would miss each ecall's start.
constexpr uint64_t LINGER_NS = NS_PER_SECOND;
// How long to wait for one thread to stop before going on to the next.
constexpr uint64_t PATIENCE_MS = 2;

// A sample of a thread's clock.
struct Tick {
	perf_event_header header;
	uint32_t pid, tid;
	uint64_t abi;
	uint64_t registers[__builtin_popcountll(arch::ENCLAVE_EXIT_REGISTERS)];

	bool in_enclave() const
	{
		arch::RegisterValues values = {};

		for (size_t number = 0, next = 0; number < values.size(); number++) {
			if (arch::ENCLAVE_EXIT_REGISTERS >> number & 1)
				values[number] = registers[next++];
		}
		return is_at_enclave_exit(values.data());
	}
};

perf_event_attr clock_event(uint64_t rate)
{
	perf_event_attr attr = dummy_event();

	attr.config = PERF_COUNT_SW_CPU_CLOCK;
	attr.use_clockid = 1;
	attr.clockid = RING_CLOCK;
	attr.sample_period = NS_PER_SECOND / rate;
	attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER;
	attr.sample_regs_user = arch::ENCLAVE_EXIT_REGISTERS;
	attr.wakeup_events = 1;
	attr.inherit = attr.inherit_thread = 1;
	return attr;
}

EnclaveStop stop_at(pid_t pid, pid_t tid, const user_regs_struct &registers)
{
	EnclaveStop stop = {monotonic_ns(), uint32_t(pid), uint32_t(tid), 0, 0, 0, {}};
	const arch::RegisterValues values = arch::register_values(registers);

	std::copy(values.begin(), values.end(), stop.host_regs);
	return stop;
}

// A thread that has gone to sleep since its tick is in a system call, which a stop would disturb.
bool is_running(pid_t pid, pid_t tid)
{
	return thread_state(pid, tid) == 'R';
}

class Stopper {
public:
	Stopper(const StopperSetup &setup, TracerLoop &loop) : setup_(setup), loop_(loop) {}

	void run()
	{
		note(serve());
		loop_.socket().send(totals_);
	}

private:
	struct Host {
		SsaReader reader;
		std::vector<Fd> clocks;
	};
	struct Thread {
		pid_t pid = 0;
		uint64_t last_in_enclave = 0;
		bool wanted = false; // it is in the queue, or has been told to stop
	};

	void note(const Status &status)
	{
		if (!status && !*totals_.trouble)
			snprintf(totals_.trouble, sizeof(totals_.trouble), "%s",
				 status.error().message.c_str());
	}

	Status serve()
	{
		std::vector<int> rings;

		rings_ = NEE_TRY(SampleRing::open_all());
		for (const SampleRing &ring : rings_)
			rings.push_back(ring.fd());
		for (;;) {
			const TracerLoop::Ready ready =
				queue_.empty() ? loop_.wait(rings) : loop_.wait(rings, PATIENCE_MS);

			if (ready.stops)
				NEE_CHECK(take_stops());
			if (ready.message && !take_order())
				return {};
			take_ticks();
			stop_next();
		}
	}

	bool take_order()
	{
		pid_t pid;

		if (loop_.socket().receive(pid) <= 0)
			return false;
		if (pid < 0)
			hosts_.erase(-pid);
		else if (const Status added = add_host(pid); !added && Process::open(pid))
			note(added);
		return true;
	}

	Status add_host(pid_t pid)
	{
		const pid_t thread = NEE_TRY(Process::open(pid)).live_thread();
		Fd memory = open_memory(thread, O_RDONLY);
		std::vector<Fd> clocks;

		if (!memory)
			return fail_errno("cannot read process %d (see kernel.yama.ptrace_scope)",
					  pid);
		NEE_CHECK(attach_to_threads(only_process(pid),
					    [&](const std::vector<pid_t> &threads) -> Status {
						    clocks.clear();
						    for (const pid_t tid : threads)
							    NEE_CHECK(open_clocks(tid, clocks));
						    return {};
					    }));
		hosts_.insert_or_assign(pid, Host{SsaReader(std::move(memory)), std::move(clocks)});
		return {};
	}

	Status open_clocks(pid_t tid, std::vector<Fd> &clocks) const
	{
		for (const SampleRing &ring : rings_) {
			Fd clock = open_perf_event(clock_event(setup_.rate), tid, ring.cpu());

			if (!clock && errno == ESRCH)
				break;
			if (!clock || ioctl(clock.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.fd()))
				return fail_errno("cannot time thread %d", tid);
			clocks.push_back(std::move(clock));
		}
		return {};
	}

	void take_ticks()
	{
		const uint64_t now = monotonic_ns();
		std::string records;

		for (SampleRing &ring : rings_)
			ring.take(records);
		for (std::string_view rest = records; !rest.empty();) {
			Tick tick{};

			memcpy(&tick, rest.data(), std::min(sizeof(tick), rest.size()));
			rest.remove_prefix(tick.header.size);
			if (tick.header.type == PERF_RECORD_SAMPLE &&
			    tick.header.size == sizeof(tick))
				take_tick(tick, now);
		}
		if (now > next_sweep_)
			sweep(now);
	}

	void take_tick(const Tick &tick, uint64_t now)
	{
		const auto tid = pid_t(tick.tid);

		if (!tick.in_enclave() && !threads_.count(tid))
			return;
		Thread &thread = threads_[tid];

		thread.pid = pid_t(tick.pid);
		if (tick.in_enclave())
			thread.last_in_enclave = now;
		if (now - thread.last_in_enclave < LINGER_NS && !std::exchange(thread.wanted, true))
			queue_.push_back(tid);
	}

	void sweep(uint64_t now)
	{
		for (auto next = threads_.begin(); next != threads_.end();) {
			const Thread &thread = next->second;
			const bool left =
				!thread.wanted && now - thread.last_in_enclave > LINGER_NS;

			next = left ? threads_.erase(next) : std::next(next);
		}
		next_sweep_ = now + LINGER_NS;
	}

	// Threads are stopped one at a time, so that none stands still while another is read.
	void stop_next()
	{
		while (!queue_.empty() && monotonic_ns() >= wait_until_) {
			const pid_t tid = queue_.front();
			Thread &thread = threads_[tid];

			queue_.pop_front();
			thread.wanted = is_running(thread.pid, tid) && interrupt(tid);
			if (thread.wanted)
				wait_until_ = monotonic_ns() + PATIENCE_MS * NS_PER_MS;
		}
	}

	bool interrupt(pid_t tid)
	{
		if (Tracee(tid).seize(0))
			return Tracee(tid).interrupt();
		// A thread that is exiting is refused in the same way.
		if (errno == EPERM && is_running(tid, tid))
			note(fail("thread %d cannot be stopped, as when a debugger has it", tid));
		return false;
	}

	Status take_stops()
	{
		while (const std::optional<TraceStop> stop = next_trace_stop()) {
			threads_[stop->tid].wanted = false;
			wait_until_ = 0;
			if (stop->reason == TraceStop::Reason::Death)
				Tracee(stop->tid).collect_death();
			else
				NEE_CHECK(save(visit(*stop)));
		}
		return {};
	}

	// Lets the thread go, and returns its record, if any.
	std::string visit(const TraceStop &stop)
	{
		const uint64_t start = monotonic_ns();
		const Tracee tracee(stop.tid);
		const user_regs_struct registers = tracee.registers();
		std::string record = describe(stop_at(threads_[stop.tid].pid, stop.tid, registers));

		tracee.restart_interrupted_call(registers);
		totals_.stops++;
		totals_.held_ns += monotonic_ns() - start;
		tracee.detach(stop.signal);
		return record;
	}

	std::string describe(EnclaveStop stop)
	{
		const auto host = hosts_.find(pid_t(stop.pid));

		if (host == hosts_.end() || !is_at_enclave_exit(stop.host_regs))
			return {};
		SsaReader &reader = host->second.reader;
		const auto state = reader.read_state(stop.host_regs, setup_.enclave_stack_bytes);

		if (!state)
			return {};
		const uint64_t sp = stop.host_regs[arch::STACK_POINTER];
		const std::string stack = reader.read({sp, sp + setup_.host_stack_bytes});

		stop.base = state->base;
		stop.stack_size = stack.size();
		stop.frames_size = state->frames.size();
		return std::string(reinterpret_cast<const char *>(&stop), sizeof(stop)) + stack +
		       state->frames;
	}

	Status save(std::string_view record) const
	{
		while (!record.empty()) {
			const ssize_t written = write(setup_.file, record.data(), record.size());

			if (written < 0)
				return fail_errno("cannot write the state of its threads");
			record.remove_prefix(written);
		}
		return {};
	}

	StopperSetup setup_;
	TracerLoop &loop_;
	StopperTotals totals_ = {};
	std::vector<SampleRing> rings_;
	std::map<pid_t, Host> hosts_;
	std::map<pid_t, Thread> threads_;
	std::deque<pid_t> queue_;
	uint64_t wait_until_ = 0;
	uint64_t next_sweep_ = 0;
};

} // namespace

void run_stopper(const StopperSetup &setup, TracerLoop &loop)
{
	Stopper(setup, loop).run();
}

} // namespace nee
