// SPDX-License-Identifier: GPL-2.0
#include "nee/base/event_loop.hpp"

#include <algorithm>
#include <cerrno>
#include <poll.h>

#include "nee/base/system.hpp"

namespace nee {

void EventLoop::on_readable(int fd, Handler handler)
{
	readers_.push_back({fd, std::move(handler)});
}

void EventLoop::forget(int fd)
{
	readers_.erase(std::remove_if(readers_.begin(), readers_.end(),
				      [fd](const Reader &reader) { return reader.fd == fd; }),
		       readers_.end());
}

void EventLoop::every(uint64_t period_ms, Handler handler)
{
	const uint64_t period = period_ms * NS_PER_MS;
	timers_.push_back({period, monotonic_ns() + period, std::move(handler)});
}

// Handlers may add and forget others, so each is looked up and copied before it runs.
Status EventLoop::turn()
{
	std::vector<pollfd> waits;
	for (const Reader &reader : readers_)
		waits.push_back({reader.fd, POLLIN, 0});
	const uint64_t now = monotonic_ns();
	uint64_t wait = 3600 * NS_PER_SECOND;
	for (const Timer &timer : timers_)
		wait = std::min(wait, timer.due - std::min(timer.due, now));
	const timespec timeout{time_t(wait / NS_PER_SECOND), long(wait % NS_PER_SECOND)};
	if (ppoll(waits.data(), waits.size(), &timeout, nullptr) < 0 && errno != EINTR)
		return fail_errno("poll");

	for (const pollfd &ready : waits) {
		const auto reader = std::find_if(readers_.begin(), readers_.end(),
						 [&](const Reader &r) { return r.fd == ready.fd; });
		if (ready.revents && reader != readers_.end())
			Reader(*reader).handler();
	}
	for (size_t index = 0; index < timers_.size() && !stopped_; index++) {
		Timer &timer = timers_[index];
		const uint64_t time = monotonic_ns();
		if (time < timer.due)
			continue;
		timer.due += ((time - timer.due) / timer.period + 1) * timer.period;
		Timer(timer).handler();
	}
	return {};
}

Status EventLoop::run()
{
	while (!stopped_)
		NEE_CHECK(turn());
	return {};
}

} // namespace nee
