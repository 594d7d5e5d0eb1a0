/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_THREADS_HPP
#define PERF_NEE_PROBE_THREADS_HPP

#include <functional>
#include <sys/types.h>
#include <thread>
#include <vector>

#include "nee/result.hpp"
#include "nee/system.hpp"

namespace nee {

// While it lives, a thread of the process that starts another waits, and so the
// list of threads stands still. The others run on. It has no effect on a thread
// that is being debugged. It is itself a thread, so do not fork meanwhile.
class CloneGate {
public:
	explicit CloneGate(pid_t pid);
	CloneGate(const CloneGate &) = delete;
	CloneGate &operator=(const CloneGate &) = delete;
	~CloneGate();

private:
	Fd open_; // shut down to end the thread
	std::thread tracer_;
};

// Has `open` put inherited events on every thread of a running process, once
// each. A thread that starts meanwhile may or may not have inherited them, so
// `open` is then called again, and must first close what it opened before.
Status attach_to_threads(pid_t pid, const std::function<Status(const std::vector<pid_t> &)> &open);

} // namespace nee

#endif
