/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_NEW_MAPS_HPP
#define PERF_NEE_ENV_RUNTIMES_NEW_MAPS_HPP

#include "nee/base/system.hpp"

namespace nee {

// Tells at once when a perf map is created in a process's /tmp. A short program may have deleted
// its map again by the next poll.
class NewMaps {
public:
	explicit NewMaps(pid_t pid);

	// Negative if the folder cannot be watched.
	int fd() const { return events_.get(); }
	// Whether there has been one since the last call. It may be any process's.
	bool take();

private:
	Fd events_;
};

} // namespace nee

#endif
