/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_EVENT_LOOP_HPP
#define PERF_NEE_BASE_EVENT_LOOP_HPP

#include <cstdint>
#include <functional>
#include <vector>

#include "nee/base/result.hpp"

namespace nee {

// Runs handlers for descriptors and timers on one thread. A handler may add and forget others.
class EventLoop {
public:
	using Handler = std::function<void()>;

	// `handler` runs whenever `fd` is readable or closed.
	void on_readable(int fd, Handler handler);
	void forget(int fd);
	// `handler` runs every `period_ms`, counted from now. Periods that were missed are skipped.
	void every(uint64_t period_ms, Handler handler);

	// Waits until something is due, and runs its handlers.
	Status turn();
	// Turns until stop(), after which no timer runs.
	Status run();
	void stop() { stopped_ = true; }
	bool stopped() const { return stopped_; }

private:
	struct Reader {
		int fd;
		Handler handler{};
	};
	struct Timer {
		uint64_t period;
		uint64_t due;
		Handler handler{};
	};

	std::vector<Reader> readers_;
	std::vector<Timer> timers_;
	bool stopped_ = false;
};

} // namespace nee

#endif
