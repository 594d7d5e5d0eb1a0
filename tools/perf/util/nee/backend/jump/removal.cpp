// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/removal.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <list>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/backend/jump/enclave/enclave_room.hpp"
#include "nee/backend/jump/enclave/enclave_users.hpp"
#include "nee/backend/jump/enclave/library_os_guard.hpp"
#include "nee/backend/jump/pause.hpp"

namespace nee {
namespace {

// For another tracer to finish, and for children that are forked during a sweep.
constexpr unsigned MOST_SWEEPS = 20;
constexpr useconds_t BETWEEN_SWEEPS_US = 2000;

// In a file's page, a breakpoint with no debugger is a uprobe. Whatever has put one elsewhere will
// put back the byte that it found, so the jump will be needed again.
bool is_under_uprobe(Pause &pause, const Jump &jump)
{
	const Mapping *mapping = pause.process().mapping_at(jump.window.start);
	return mapping && mapping->inode && !mapping->shared &&
	       has_lost_first_byte(pause.reader(), jump);
}

bool is_under_breakpoint(const CodeReader &read, const Jump &jump)
{
	return holds(read, jump.window.start, {&arch::BREAKPOINT, 1}) &&
	       has_lost_first_byte(read, jump);
}

// Adds the relays that are still to be restored.
Status restore_windows(Pause &pause, const OwnedMapping &region, std::vector<Overwrite> &relays)
{
	const CodeReader read = pause.reader();
	const std::vector<JournalEntry> entries = read_journal(read, region);
	Status outcome{};
	for (size_t index = 0, next; index < entries.size(); index = next) {
		const Jump jump(entries[index], region.stubs.start);
		for (next = index;
		     next < entries.size() && entries[next].stub == entries[index].stub;)
			next++;
		// A LibraryOsGuard's jump must go in the same stop as those that it guards.
		if (!region.is_for_enclave())
			pause.release_if_long();
		NEE_CHECK(pause.hold());
		if (const bool whole = is_in_place(read, jump);
		    whole || is_under_uprobe(pause, jump)) {
			const Overwrite ours =
				whole ? jump.start : jump.start.past(jump.window.start);
			NEE_CHECK(pause.write(ours.address, ours.original));
			for (; index < next && entries[index].semaphore; index++)
				NEE_CHECK(pause.add_to_semaphore(entries[index].semaphore, -1));
		} else if (is_under_breakpoint(read, jump)) {
			outcome = fail("a breakpoint has been put on a jump");
		}
		if (jump.relay.address)
			relays.push_back(jump.relay);
	}
	return outcome;
}

Status restore_relays(Pause &pause, const std::vector<Overwrite> &relays)
{
	for (const Overwrite &relay : relays) {
		pause.release_if_long();
		while (NEE_TRY(pause.may_resume_in({relay.address, relay.address + 1}))) {
			if (!pause.wait_for_threads())
				return fail("a thread stays at a jump");
		}
		if (holds(pause.reader(), relay.address, relay.bytes))
			NEE_CHECK(pause.write(relay.address, relay.original));
	}
	return {};
}

Result<bool> is_in_use(Pause &pause, const std::vector<OwnedMapping> &mappings)
{
	for (const OwnedMapping &mapping : mappings) {
		if (mapping.has_stubs() && NEE_TRY(pause.may_resume_in(mapping.stubs)))
			return true;
		if (mapping.has_originals && NEE_TRY(are_originals_in_use(pause, mapping)))
			return true;
	}
	return false;
}

std::vector<OwnedMapping> mappings_of(const Owner &owner, Process process)
{
	process.reload_mappings();
	std::vector<OwnedMapping> all =
		process.gone() ? std::vector<OwnedMapping>() : owned_mappings(process);
	const auto is_foreign = [&](const OwnedMapping &one) { return !(one.owner == owner); };
	all.erase(std::remove_if(all.begin(), all.end(), is_foreign), all.end());
	std::stable_partition(all.begin(), all.end(), std::mem_fn(&OwnedMapping::is_for_enclave));
	return all;
}

// An enclave's code is written a word at a time, so nothing may be running it. Returns whether
// other processes share the enclave.
Result<bool> restore_enclave_windows(Pause &pause, const OwnedMapping &room,
				     std::vector<Overwrite> &relays)
{
	const std::vector<Process> sharers = sharers_of_enclave(pause.process(), room.stubs.start);
	std::list<Pause> others;
	for (const Process &sharer : sharers)
		NEE_CHECK(others.emplace_back(sharer).hold());
	NEE_CHECK(restore_windows(pause, room, relays));
	return !sharers.empty() && is_in_enclave(pause.process(), room.stubs.start);
}

uint64_t ticks_now()
{
	timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return (now.tv_sec * NS_PER_SECOND + now.tv_nsec) / (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

} // namespace

Status remove_jumps(const Process &process, const Owner &owner)
{
	Pause pause(process);
	NEE_CHECK(pause.hold());
	std::vector<Overwrite> relays;
	bool shared = false;
	for (const OwnedMapping &mapping : mappings_of(owner, process)) {
		if (mapping.is_for_enclave())
			shared |= NEE_TRY(restore_enclave_windows(pause, mapping, relays));
		else if (mapping.has_stubs())
			NEE_CHECK(restore_windows(pause, mapping, relays));
	}
	if (shared)
		return fail("another process's thread may still be in an enclave's stub");
	NEE_CHECK(restore_relays(pause, relays));

	// While it ran, it may have become another program, or another run may have done this.
	std::vector<OwnedMapping> mappings;
	do {
		NEE_CHECK(pause.hold());
		mappings = mappings_of(owner, process);
		if (!NEE_TRY(is_in_use(pause, mappings)))
			break;
		if (!pause.wait_for_threads())
			return fail("a thread stays in a stub");
	} while (true);

	// If this is cut short, scratch memory is leaked; the other order could unmap it twice.
	StoppedProcess &stopped = *NEE_TRY(pause.hold());
	for (const OwnedMapping &mapping : mappings) {
		if (mapping.is_for_enclave())
			NEE_CHECK(vacate_room(pause, mapping));
		NEE_CHECK(stopped.unmap(mapping));
		if (mapping.scratch.size())
			NEE_CHECK(stopped.unmap(mapping.scratch));
	}
	return {};
}

Janitor::~Janitor()
{
	// A forked copy of the tool has no jumps of its own.
	if (!child_ || getpid() != owner_.pid)
		return;
	sweep();
	kill(child_, SIGKILL);
	waitpid(child_, nullptr, 0);
}

Status Janitor::watch(pid_t pid)
{
	if (!child_)
		NEE_CHECK(start());
	// One that started after the janitor is found by its age.
	const Result<ProcessStat> stat = read_process_stat(pid);
	if (stat && stat->start_ticks < since_ticks_ && pids_.insert(pid).second)
		send(to_child_.get(), &pid, sizeof(pid), MSG_NOSIGNAL);
	return {};
}

Status Janitor::start()
{
	int ends[2];
	const Fd tool = open_pidfd(getpid());
	if (!tool || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return fail_errno("cannot prepare to remove jumps");
	const Fd from_tool(ends[0]);
	to_child_.reset(ends[1]);
	since_ticks_ = ticks_now();
	const pid_t child = fork();
	if (child < 0)
		return fail_errno("cannot start the process that removes jumps");
	if (!child)
		outlive(tool.get(), from_tool.get());
	child_ = child;
	return {};
}

// It keeps none of the tool's descriptors, which would hold probes and pipes open, and leaves
// the tool's process group, so that it is not killed with it.
void Janitor::outlive(int tool, int pids)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, nullptr);
	setsid();
	prctl(PR_SET_NAME, "perf-nee-unjump");
	const auto [low, high] = std::minmax(tool, pids);
	close_range(0, low - 1, 0);
	close_range(low + 1, high - 1, 0);
	close_range(high + 1, ~0U, 0);

	pollfd sources[] = {{pids, POLLIN, 0}, {tool, POLLIN, 0}};
	while (poll(sources, 2, -1) < 0 || sources[0].revents || !sources[1].revents) {
		pid_t pid;
		if (sources[0].revents && recv(pids, &pid, sizeof(pid), 0) > 0)
			pids_.insert(pid);
		else if (sources[0].revents)
			sources[0].fd = -1;
	}
	sweep();
	_exit(0);
}

// A child inherits jumps unannounced, and may have been orphaned since.
void Janitor::sweep() const
{
	std::set<pid_t> done = {owner_.pid, child_, getpid()};
	bool found = true;
	for (unsigned round = 0; found && round < MOST_SWEEPS; round++) {
		bool failed = found = false;
		for (const pid_t pid : list_ids("/proc")) {
			if (!done.insert(pid).second)
				continue;
			const Result<ProcessStat> stat = read_process_stat(pid);
			if (!stat || (stat->start_ticks < since_ticks_ && !pids_.count(pid)))
				continue;
			const Result<Process> process = Process::open(pid);
			if (!process || mappings_of(owner_, *process).empty())
				continue;
			found = true;
			if (const Status removed = remove_jumps(*process, owner_);
			    !removed && removed.error().code == EBUSY) {
				done.erase(pid);
				failed = true;
			}
		}
		if (failed)
			usleep(BETWEEN_SWEEPS_US);
	}
}

} // namespace nee
