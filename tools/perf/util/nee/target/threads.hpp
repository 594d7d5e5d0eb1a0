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

// While it lives, a thread of the process that has started another waits, as does
// the new one. The others run on. It has no effect on a thread that is being
// debugged. It is itself a thread, so do not fork meanwhile.
class CloneGate {
public:
	explicit CloneGate(pid_t pid);
	CloneGate(const CloneGate &) = delete;
	CloneGate &operator=(const CloneGate &) = delete;
	~CloneGate();

	// How many of the process's threads have started since it was shut.
	size_t new_threads() const;

private:
	pid_t pid_;
	std::vector<pid_t> old_threads_;
	Fd open_; // shut down to end the thread
	std::thread tracer_;
};

// Has `open` put inherited events on every thread of a running process, once
// each. A thread that starts meanwhile may or may not have inherited them, so
// `open` is then called again, and must first close what it opened before.
Status attach_to_threads(pid_t pid, const std::function<Status(const std::vector<pid_t> &)> &open);

} // namespace nee

#endif
