// SPDX-License-Identifier: GPL-2.0
#include "nee/target/process_poller.hpp"

#include <algorithm>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

uint64_t last_pid()
{
	const Result<std::string> load = read_file("/proc/loadavg");
	return load ? parse_number(trim(load->substr(load->rfind(' ') + 1))).value_or(0) : 0;
}

bool is_collected(pid_t pid)
{
	const char state = thread_state(pid, pid);
	return !state || state == 'X';
}

} // namespace

void ProcessPoller::skip_existing()
{
	last_pid_ = last_pid();
	known_ = list_ids("/proc");
}

void ProcessPoller::skip_collected()
{
	for (auto &[pid, followed] : followed_) {
		if (const Result<ProcessStat> stat = read_process_stat(pid))
			followed.child_faults = stat->child_faults;
	}
}

void ProcessPoller::follow(const Process &process)
{
	Followed &followed = followed_[process.pid()];
	if (const Result<ProcessStat> stat = read_process_stat(process.live_thread())) {
		if (!followed.start_stack)
			followed.child_faults = stat->child_faults;
		followed.start_stack = stat->start_stack;
		followed.forked = stat->forked && process.live_thread() == process.pid();
	}
}

void ProcessPoller::follow_fork(pid_t pid, pid_t parent)
{
	Followed &child = followed_[pid];
	child.start_stack = followed_[parent].start_stack;
	child.forked = true;
}

std::vector<ProcessPoller::Child> ProcessPoller::new_children()
{
	// Listing /proc is slow, and needless while no pid has been given out.
	const uint64_t before = std::exchange(last_pid_, last_pid());
	pids_missed_ = false;
	if (before && before == last_pid_)
		return {};

	const std::vector<pid_t> known = std::exchange(known_, list_ids("/proc"));
	std::multimap<pid_t, pid_t> by_parent;
	for (const pid_t pid : known_) {
		if (pid == getpid() || std::binary_search(known.begin(), known.end(), pid))
			continue;
		if (const Result<ProcessStat> stat = read_process_stat(pid))
			by_parent.emplace(stat->parent, pid);
	}
	pids_missed_ = before && last_pid_ - before > by_parent.size();

	std::vector<pid_t> parents;
	for (const auto &[pid, followed] : followed_)
		parents.push_back(pid);
	std::vector<Child> children;
	for (size_t next = 0; next < parents.size(); next++) {
		const pid_t parent = parents[next];
		while (const auto child = by_parent.extract(parent)) {
			followed_[parent].children.insert(child.mapped());
			if (followed_.count(child.mapped()))
				continue;
			children.push_back({child.mapped(), parent});
			parents.push_back(child.mapped());
		}
	}
	return children;
}

// Without address randomisation, the stack can start where it did before.
bool ProcessPoller::has_execd(const Process &process) const
{
	const auto followed = followed_.find(process.pid());
	const Result<ProcessStat> stat = read_process_stat(process.live_thread());
	if (followed == followed_.end() || !stat || !stat->start_stack)
		return false;
	return stat->start_stack != followed->second.start_stack ||
	       (followed->second.forked && !stat->forked);
}

bool ProcessPoller::missed_child(pid_t pid)
{
	Followed &parent = followed_[pid];
	const Result<ProcessStat> stat = read_process_stat(pid);
	if (!stat)
		return false;
	const bool collected = stat->child_faults != parent.child_faults;
	if (!collected && !stat->ignores_children)
		return false;

	const size_t seen = parent.children.size();
	for (auto child = parent.children.begin(); child != parent.children.end();)
		child = is_collected(*child) ? parent.children.erase(child) : std::next(child);
	// It is read again, so that it includes each child that has just been crossed off.
	const Result<ProcessStat> after = read_process_stat(pid);
	parent.child_faults = (after ? after : stat)->child_faults;
	// The children of a process that ignores them leave no trace but the pids that they used.
	return collected ? parent.children.size() == seen : pids_missed_;
}

} // namespace nee
