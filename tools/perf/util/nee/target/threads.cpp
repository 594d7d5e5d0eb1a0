// SPDX-License-Identifier: GPL-2.0
/*
 * Opening inherited events on a running process races with its clone() calls: a thread that
 * starts meanwhile may have inherited the events, or may need its own. So the threads are
 * listed before and after, and the events are opened afresh if the lists differ. From the
 * second attempt on, a CloneGate holds new threads so that the lists settle.
 */
#include "nee/target/threads.hpp"

#include <algorithm>
#include <linux/perf_event.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"
#include "nee/target/ptrace.hpp"

namespace nee {
namespace {

constexpr int ATTEMPTS = 32;
// Far more CPU time than clone() takes to make a thread.
constexpr uint64_t CLONE_CPU_NS = 5 * NS_PER_MS;
// A thread that is starved of CPU time must not hold the run up.
constexpr uint64_t MOST_WAIT_NS = 250 * NS_PER_MS;
constexpr useconds_t LOOK_US = 200;

std::vector<pid_t> threads_of_all(const std::vector<pid_t> &processes)
{
	std::vector<pid_t> all;
	for (const pid_t pid : processes) {
		const std::vector<pid_t> threads = threads_of(pid);
		all.insert(all.end(), threads.begin(), threads.end());
	}
	std::sort(all.begin(), all.end());
	return all;
}

// A listing can miss threads when one exits under it, but the link count cannot.
bool has_only(pid_t pid, const std::vector<pid_t> &known)
{
	constexpr nlink_t OWN_LINKS = 2;

	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		struct stat folder;
		if (stat(format("/proc/%d/task", pid).c_str(), &folder))
			return true;
		const std::vector<pid_t> listed = threads_of(pid);
		if (!std::includes(known.begin(), known.end(), listed.begin(), listed.end()))
			return false;
		if (listed.size() + OWN_LINKS >= folder.st_nlink)
			return true;
	}
	return false;
}

// Only a thread that is blocked says which system call it is in.
bool may_be_cloning(pid_t tid)
{
	if (const char state = thread_state(tid, tid); state != 'D')
		return state == 'R';

	const Result<std::string> call = read_file(format("/proc/%d/syscall", tid));
	std::string_view words = call ? std::string_view(*call) : "";
	const std::string_view first = take_word(words);
	const std::optional<uint64_t> number = parse_number(first);
	return first == "running" ||
	       (number && arch::system_call_name(*number) == arch::SystemCall::Name::Clone);
}

// clone() decides what a thread inherits, and whether it is traced, before it lists it.
void await_clones(const std::vector<pid_t> &threads)
{
	perf_event_attr cpu_time = {};
	cpu_time.size = sizeof(cpu_time);
	cpu_time.type = PERF_TYPE_SOFTWARE;
	cpu_time.config = PERF_COUNT_SW_TASK_CLOCK;
	cpu_time.exclude_kernel = 1; // needs no privilege, and a clock counts that time anyway

	std::vector<std::pair<pid_t, Fd>> clocks;
	for (const pid_t tid : threads) {
		if (tid != gettid() && may_be_cloning(tid))
			clocks.emplace_back(tid, open_perf_event(cpu_time, tid));
	}
	const uint64_t deadline = monotonic_ns() + MOST_WAIT_NS;
	for (const auto &[tid, clock] : clocks) {
		uint64_t ran = 0;
		while (read(clock.get(), &ran, sizeof(ran)) > 0 && ran < CLONE_CPU_NS &&
		       may_be_cloning(tid) && monotonic_ns() < deadline)
			usleep(LOOK_US);
	}
}

// Whether the processes have no other thread, and none that was begun before this call.
bool are_all_threads(const ProcessLister &processes, const std::vector<pid_t> &known)
{
	const auto complete = [&] {
		const std::vector<pid_t> pids = processes();
		return std::all_of(pids.begin(), pids.end(),
				   [&](pid_t pid) { return has_only(pid, known); });
	};
	if (!complete())
		return false;
	await_clones(known);
	return complete();
}

// Seizing stops nobody. A seized thread stops once it has cloned, and so does the clone.
// Adds the threads that it tried to `threads`, and returns whether it got any.
bool seize_process(pid_t pid, std::vector<pid_t> &threads)
{
	std::vector<pid_t> listed;
	bool seized = false;

	// A thread can start the next and exit between the listing and the seizing.
	for (int attempt = 0; attempt < ATTEMPTS && (!attempt || !has_only(pid, listed));
	     attempt++) {
		listed = threads_of(pid);
		for (const pid_t tid : listed)
			seized |= Tracee(tid).seize(Tracee::NEW_THREADS | Tracee::CHILDREN);
	}
	threads.insert(threads.end(), listed.begin(), listed.end());
	return seized;
}

void seize_threads(const ProcessLister &processes)
{
	bool seized = false;

	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		std::vector<pid_t> threads;
		for (const pid_t pid : processes())
			seized |= seize_process(pid, threads);
		std::sort(threads.begin(), threads.end());
		if (!seized || are_all_threads(processes, threads))
			return;
	}
}

void wait_for_byte_or_close(int socket)
{
	char byte;
	TEMP_FAILURE_RETRY(read(socket, &byte, 1));
}

} // namespace

ProcessLister only_process(pid_t pid)
{
	return [pid] { return std::vector<pid_t>{pid}; };
}

// The tracer is a thread because its exit lets all go; PTRACE_DETACH would have to stop them.
CloneGate::CloneGate(ProcessLister processes) : processes_(std::move(processes))
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;
	open_.reset(ends[0]);
	tracer_ = std::thread([this, owner = Fd(ends[1])] {
		seize_threads(processes_);
		shutdown(owner.get(), SHUT_WR);
		wait_for_byte_or_close(owner.get());
	});
	wait_for_byte_or_close(open_.get());
	old_threads_ = threads_of_all(processes_());
}

CloneGate::~CloneGate()
{
	if (!tracer_.joinable())
		return;
	shutdown(open_.get(), SHUT_WR);
	tracer_.join();
}

size_t CloneGate::new_threads() const
{
	const std::vector<pid_t> threads = threads_of_all(processes_());
	return std::count_if(threads.begin(), threads.end(), [&](pid_t tid) {
		return !std::binary_search(old_threads_.begin(), old_threads_.end(), tid);
	});
}

Status attach_to_threads(const ProcessLister &processes, const ThreadOpener &open)
{
	const pid_t pid = processes().front();
	std::optional<CloneGate> gate;
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		const std::vector<pid_t> before = threads_of_all(processes());
		if (before.empty())
			return fail("process %d has exited", pid);
		NEE_CHECK(open(before));
		if (are_all_threads(processes, before))
			return {};
		if (!gate)
			gate.emplace(processes);
	}
	return fail(
		"process %d starts threads faster than they can be attached to; launch it under perf nee instead",
		pid);
}

} // namespace nee
