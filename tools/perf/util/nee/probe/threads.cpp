// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/threads.hpp"

#include <algorithm>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <unistd.h>

#include "nee/text.hpp"

namespace nee {
namespace {

constexpr int ATTEMPTS = 32;

std::vector<pid_t> threads_of(pid_t pid)
{
	return list_ids(format("/proc/%d/task", pid));
}

// Seizing stops nobody. A seized thread stops once it has cloned, and so does the clone.
void seize_threads(pid_t pid)
{
	for (bool seized = true; seized;) {
		seized = false;
		for (const pid_t tid : threads_of(pid))
			seized |= !ptrace(PTRACE_SEIZE, tid, nullptr, PTRACE_O_TRACECLONE);
	}
}

void wait_for_byte_or_close(int socket)
{
	char byte;
	TEMP_FAILURE_RETRY(read(socket, &byte, 1));
}

} // namespace

// The tracer is a thread because its exit lets all go; PTRACE_DETACH would have to stop them.
CloneGate::CloneGate(pid_t pid)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;
	open_.reset(ends[0]);
	tracer_ = std::thread([pid, owner = Fd(ends[1])] {
		seize_threads(pid);
		shutdown(owner.get(), SHUT_WR);
		wait_for_byte_or_close(owner.get());
	});
	wait_for_byte_or_close(open_.get());
}

CloneGate::~CloneGate()
{
	if (!tracer_.joinable())
		return;
	shutdown(open_.get(), SHUT_WR);
	tracer_.join();
}

Status attach_to_threads(pid_t pid, const std::function<Status(const std::vector<pid_t> &)> &open)
{
	std::optional<CloneGate> gate;
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		const std::vector<pid_t> before = threads_of(pid);
		if (before.empty())
			return fail("process %d has exited", pid);
		NEE_CHECK(open(before));
		const std::vector<pid_t> after = threads_of(pid);
		if (std::includes(before.begin(), before.end(), after.begin(), after.end()))
			return {};
		if (!gate)
			gate.emplace(pid);
	}
	return fail(
		"process %d starts threads faster than they can be attached to; launch it under perf nee instead",
		pid);
}

} // namespace nee
