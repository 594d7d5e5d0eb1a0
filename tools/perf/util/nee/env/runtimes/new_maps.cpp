// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/new_maps.hpp"

#include <fnmatch.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {

NewMaps::NewMaps(pid_t pid) : events_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK))
{
	if (inotify_add_watch(fd(), format("/proc/%d/root/tmp", pid).c_str(), IN_CREATE) < 0)
		events_.reset();
}

bool NewMaps::take()
{
	alignas(inotify_event) char events[4096];
	const ssize_t size = read(fd(), events, sizeof(events));
	for (ssize_t at = 0; at < size;) {
		const auto *event = reinterpret_cast<const inotify_event *>(events + at);
		if (event->len && !fnmatch("perf-*.map", event->name, 0))
			return true;
		at += ssize_t(sizeof(*event) + event->len);
	}
	return false;
}

} // namespace nee
