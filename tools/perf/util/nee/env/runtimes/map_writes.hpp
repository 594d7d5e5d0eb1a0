/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_MAP_WRITES_HPP
#define PERF_NEE_ENV_RUNTIMES_MAP_WRITES_HPP

#include <memory>
#include <optional>
#include <string>
#include <sys/stat.h>

#include "nee/env/environment.hpp"

namespace nee {

// Holds a runtime's thread just before it writes a line to its perf map, so that the
// function can be armed before it runs. The hook is on the C library's write(), with
// a filter on the map's descriptor. That descriptor is found in /proc/PID/fd, or, for
// a runtime that opens the map anew each time, is learnt by hooking open() and then
// holding every write() until one goes to the map. A process that has no memory for
// generated code gets no hook.
class MapWrites {
public:
	explicit MapWrites(std::shared_ptr<const RuntimeSetup> setup) : setup_(std::move(setup)) {}

	void follow_image(const Process &process, const CodeChange &image);
	// `map` is empty if there is none to trust. `missed` if lines came without a hold.
	void refresh(const Process &process, const std::optional<struct stat> &map, bool missed);
	// Whether the map must be read before this hit is taken.
	bool is_behind(const HookHit &hit) const;
	// What the thread is about to write to the map, if anything.
	std::string take(const Process &process, const HookHit &hit,
			 const std::optional<struct stat> &map);
	MapWrites fork() const;

private:
	static constexpr int NO_FD = -1, ANY_FD = -2;

	void search(const Process &process, const struct stat &map);
	void hook_write(const Process &process, int fd);

	std::shared_ptr<const RuntimeSetup> setup_;
	uint64_t open_ = 0, write_ = 0; // zero without a C library
	uint64_t mappings_version_ = 0;
	bool generates_code_ = false;
	int fd_ = NO_FD;
	bool caught_up_ = false; // the map has been read since the hook was set
	unsigned strays_ = 0;	 // writes to other files that were held
	bool search_due_ = false;
	uint64_t next_search_ = 0;
};

} // namespace nee

#endif
