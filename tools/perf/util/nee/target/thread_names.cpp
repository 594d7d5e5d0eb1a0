// SPDX-License-Identifier: GPL-2.0
#include "nee/target/thread_names.hpp"

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

// A thread still passes tracepoints after the record of its exit.
constexpr size_t EXITED_THREADS_KEPT = 1024;

} // namespace

void ThreadNames::read(pid_t pid)
{
	for (const pid_t process : pid ? std::vector{pid} : list_ids("/proc")) {
		for (const pid_t tid : threads_of(process))
			of(tid);
	}
}

void ThreadNames::refresh(pid_t tid, pid_t pid)
{
	if (const Result<std::string> line = read_file(format("/proc/%d/comm", tid)))
		rename(tid, line->substr(0, line->size() - 1));
	else if (!threads_.count(tid))
		forked(pid, tid);
}

void ThreadNames::exited(pid_t tid)
{
	if (const auto thread = threads_.find(tid); thread != threads_.end())
		thread->second.exited = true;
	exited_.push_back(tid);
	if (exited_.size() <= EXITED_THREADS_KEPT)
		return;
	const auto oldest = threads_.find(exited_.front());
	if (oldest != threads_.end() && oldest->second.exited)
		threads_.erase(oldest);
	exited_.pop_front();
}

std::string_view ThreadNames::of(pid_t tid)
{
	if (const auto thread = threads_.find(tid); thread != threads_.end())
		return thread->second.name;

	// The others are spelt as in perf script.
	const Result<std::string> line = read_file(format("/proc/%d/comm", tid));
	if (line)
		rename(tid, line->substr(0, line->size() - 1));
	else
		rename(tid, tid ? format(":%d", tid) : "swapper");
	if (!line && tid)
		exited(tid);
	return threads_[tid].name;
}

} // namespace nee
