// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/stores/outer_ids.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/target/process_tree.hpp"

namespace nee {
namespace {

// The target can claim any ids.
constexpr size_t MOST_KNOWN = 1 << 18;

} // namespace

void OuterIds::add(const Process &process)
{
	const bool nested = process.inner_pid() != process.pid();
	if (!first_) {
		first_ = process.pid();
		is_nested_ = nested;
	}
	processes_[process.inner_pid()] = process.pid();
	if (nested)
		read_threads(process.inner_pid(), process.pid());
}

void OuterIds::read_threads(pid_t inner_pid, pid_t pid)
{
	known_[{inner_pid, inner_pid}] = {pid, pid};
	for (const pid_t tid : threads_of(pid))
		known_[{inner_pid, inner_id(tid)}] = {pid, tid};
}

OuterIds::Ids OuterIds::of(const Ids &inner)
{
	// Where seccomp forbids asking, a stub may know only its thread.
	if (!is_nested_ && known_.empty() && inner.first > 0 && inner.second > 0)
		return inner;
	if (const auto found = known_.find(inner); found != known_.end())
		return found->second;
	if (known_.size() >= MOST_KNOWN)
		return {first_, -1};
	const Ids outer = look_up(inner);
	return known_[inner] = outer;
}

OuterIds::Ids OuterIds::look_up(const Ids &inner)
{
	const auto [inner_pid, inner_tid] = inner;
	if (inner_tid < 0)
		return {first_, -++enclave_threads_};
	if (is_nested_ && inner_pid > 0 && !processes_.count(inner_pid)) {
		for (const pid_t pid : process_tree(first_))
			processes_.emplace(inner_id(pid), pid);
	}
	const auto process = processes_.find(inner_pid);
	if (process != processes_.end() && process->second != inner_pid) {
		read_threads(inner_pid, process->second);
		const auto found = known_.find(inner);
		return found != known_.end() ? found->second : Ids{process->second, -1};
	}
	if (is_nested_ || inner_tid <= 0)
		return {first_, -1};
	const pid_t pid = inner_pid > 0 ? inner_pid : process_of(inner_tid);
	return {pid ? pid : first_, inner_tid};
}

bool OuterIds::any_running() const
{
	return std::any_of(processes_.rbegin(), processes_.rend(), [](const auto &process) {
		const char state = thread_state(process.second, process.second);
		return state && (state != 'Z' || threads_of(process.second).size() > 1);
	});
}

} // namespace nee
