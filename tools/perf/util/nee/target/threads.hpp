/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_THREADS_HPP
#define PERF_NEE_TARGET_THREADS_HPP

#include <functional>
#include <sys/types.h>
#include <thread>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// Lists some processes as they are now, the target first. It may be called on another thread.
using ProcessLister = std::function<std::vector<pid_t>()>;
using ThreadOpener = std::function<Status(const std::vector<pid_t> &threads)>;

ProcessLister only_process(pid_t pid);

// Holds new threads and children of the processes, and the threads that start them, for as
// long as it lives. All other threads run on. It has no effect on a thread that is being
// debugged. It is itself a thread, so do not fork meanwhile.
class CloneGate {
public:
	explicit CloneGate(ProcessLister processes);
	CloneGate(const CloneGate &) = delete;
	CloneGate &operator=(const CloneGate &) = delete;
	~CloneGate();

	// How many of the processes' threads have started since it was shut.
	size_t new_threads() const;

private:
	ProcessLister processes_;
	std::vector<pid_t> old_threads_;
	Fd open_; // shut down to end the thread
	std::thread tracer_;
};

// Has `open` put inherited events on every thread of running processes, once
// each. A thread that starts meanwhile may or may not have inherited them, so
// `open` is then called again, and must first close what it opened before.
Status attach_to_threads(const ProcessLister &processes, const ThreadOpener &open);

} // namespace nee

#endif
