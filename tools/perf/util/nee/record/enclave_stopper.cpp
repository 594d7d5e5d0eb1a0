// SPDX-License-Identifier: GPL-2.0
#include "nee/record/enclave_stopper.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fcntl.h>
#include <map>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/backend/sample_ring.hpp"
#include "nee/base/text.hpp"
#include "nee/env/sgx/enclave_threads.hpp"
#include "nee/target/process.hpp"
#include "nee/target/threads.hpp"

namespace nee {
namespace {

// A thread is stopped at every tick for so long after one found it in an enclave. To stop
// it only at those would miss the start of each ecall, since a stop comes a little late.
constexpr uint64_t LINGER_NS = NS_PER_SECOND;
// A thread that waits for a CPU delays the others for no longer.
constexpr uint64_t PATIENCE_MS = 2;

constexpr long RESTART_UNLESS_HANDLED = -514; // the kernel's ERESTARTNOHAND
constexpr long CLOSE_CALL = 3;
constexpr int EVENT_SHIFT = 8;

// A sample of a thread's clock.
struct Tick {
	perf_event_header header;
	uint32_t pid, tid;
	uint64_t abi, ax, bx, cx, ip;

	bool in_enclave() const
	{
		uint64_t regs[PERF_REG_X86_64_MAX] = {ax, bx, cx};

		regs[PERF_REG_X86_IP] = ip;
		return is_at_enclave_exit(regs);
	}
};

perf_event_attr clock_event(uint64_t rate)
{
	perf_event_attr attr = dummy_event();

	attr.config = PERF_COUNT_SW_CPU_CLOCK;
	attr.sample_period = NS_PER_SECOND / rate;
	attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER;
	for (const int number :
	     {PERF_REG_X86_AX, PERF_REG_X86_BX, PERF_REG_X86_CX, PERF_REG_X86_IP})
		attr.sample_regs_user |= 1ULL << number;
	attr.wakeup_events = 1;
	attr.inherit = attr.inherit_thread = 1;
	return attr;
}

EnclaveStop stop_at(pid_t pid, pid_t tid, const user_regs_struct &r)
{
	return {monotonic_ns(),
		uint32_t(pid),
		uint32_t(tid),
		0,
		0,
		0,
		{r.rax, r.rbx,	  r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp,
		 r.rip, r.eflags, r.cs,	 r.ss,	r.ds,  r.es,  r.fs,  r.gs,
		 r.r8,	r.r9,	  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15}};
}

// One that has gone to sleep since its tick is in a system call, which a stop would disturb.
bool is_running(pid_t pid, pid_t tid)
{
	return thread_state(pid, tid) == 'R';
}

// Some calls, such as epoll_wait, fail at any stop. A signal's handler still makes them.
void restart_interrupted_call(pid_t tid, user_regs_struct regs)
{
	if (long(regs.orig_rax) < 0 || long(regs.orig_rax) == CLOSE_CALL ||
	    long(regs.rax) != -EINTR)
		return;
	regs.rax = RESTART_UNLESS_HANDLED;
	ptrace(PTRACE_SETREGS, tid, nullptr, &regs);
}

class Stopper {
public:
	explicit Stopper(const StopperSetup &setup) : setup_(setup) {}

	void run()
	{
		note(serve());
		send(setup_.socket, &totals_, sizeof(totals_), MSG_NOSIGNAL);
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
		sigset_t signals;
		sigemptyset(&signals);
		sigaddset(&signals, SIGCHLD);
		const Fd changes(signalfd(-1, &signals, 0));
		if (!changes)
			return fail_errno("signalfd");
		rings_ = NEE_TRY(SampleRing::open_all());

		std::vector<pollfd> waits = {{setup_.socket, POLLIN, 0},
					     {changes.get(), POLLIN, 0}};
		for (const SampleRing &ring : rings_)
			waits.push_back({ring.fd(), POLLIN, 0});
		for (;;) {
			signalfd_siginfo ignored;

			poll(waits.data(), waits.size(), queue_.empty() ? -1 : int(PATIENCE_MS));
			if (waits[1].revents && read(changes.get(), &ignored, sizeof(ignored)) > 0)
				NEE_CHECK(take_stops());
			if (waits[0].revents && !take_order())
				return {};
			take_ticks();
			stop_next();
		}
	}

	bool take_order()
	{
		pid_t pid;

		if (recv(setup_.socket, &pid, sizeof(pid), 0) != sizeof(pid))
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
		Fd memory(open(format("/proc/%d/mem", thread).c_str(), O_RDONLY));
		std::vector<Fd> clocks;

		if (!memory)
			return fail_errno("cannot read process %d (see kernel.yama.ptrace_scope)",
					  pid);
		NEE_CHECK(attach_to_threads(pid, [&](const std::vector<pid_t> &threads) -> Status {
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

	// One at a time, so that none stands still while another is read.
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
		if (!ptrace(PTRACE_SEIZE, tid, nullptr, nullptr))
			return !ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
		// A thread that is exiting is refused in the same way.
		if (errno == EPERM && is_running(tid, tid))
			note(fail("thread %d cannot be stopped, as when a debugger has it", tid));
		return false;
	}

	// A stop is only looked at, so that its signal is still delivered if we die.
	Status take_stops()
	{
		constexpr int ANY = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL;

		for (siginfo_t change = {}; !waitid(P_ALL, 0, &change, ANY) && change.si_pid;
		     change = {}) {
			threads_[change.si_pid].wanted = false;
			wait_until_ = 0;
			if (change.si_code == CLD_TRAPPED || change.si_code == CLD_STOPPED)
				NEE_CHECK(save(visit(change.si_pid, change.si_status)));
			else
				waitpid(change.si_pid, nullptr, __WALL);
		}
		return {};
	}

	// Lets the thread go, and returns its record, if any.
	std::string visit(pid_t tid, int status)
	{
		const uint64_t start = monotonic_ns();
		const long signal = status >> EVENT_SHIFT ? 0 : status;
		user_regs_struct regs = {};

		ptrace(PTRACE_GETREGS, tid, nullptr, &regs);
		std::string record = describe(stop_at(threads_[tid].pid, tid, regs));

		restart_interrupted_call(tid, regs);
		totals_.stops++;
		totals_.held_ns += monotonic_ns() - start;
		ptrace(PTRACE_DETACH, tid, nullptr, signal);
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
		const uint64_t sp = stop.host_regs[PERF_REG_X86_SP];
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
	StopperTotals totals_ = {};
	std::vector<SampleRing> rings_;
	std::map<pid_t, Host> hosts_;
	std::map<pid_t, Thread> threads_;
	std::deque<pid_t> queue_;
	uint64_t wait_until_ = 0;
	uint64_t next_sweep_ = 0;
};

} // namespace

void run_stopper(const StopperSetup &setup)
{
	Stopper(setup).run();
}

} // namespace nee
