/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes sure that a uprobe's USDT semaphore is really raised.
 *
 * The kernel knows a semaphore by its offset in the file, and raises it in the first writable
 * mapping of that offset. lld and mold end the RELRO segment and start the data segment in one
 * page of the file, so until RELRO is made read-only the kernel finds the wrong copy. We then
 * raise the right one ourselves. By the time that the uprobe goes, the right copy is the only
 * writable one, so the kernel lowers it even if the tool has been killed.
 */
#ifndef PERF_NEE_BACKEND_UPROBE_SEMAPHORES_HPP
#define PERF_NEE_BACKEND_UPROBE_SEMAPHORES_HPP

#include <map>
#include <memory>
#include <vector>

#include "nee/backend/backend.hpp"

namespace nee {

class Semaphores {
public:
	struct Place {
		uint64_t inode;
		uint64_t offset;
	};

	// A uprobe has been planted for the request, and lasts as long as `uprobe` does.
	void expect(pid_t pid, const SiteRequest &request, Place in_file,
		    std::weak_ptr<const void> uprobe);
	// Checks each that has been mapped since. No code can have tested those in `held`.
	void raise(const Process &process, const Range &held);
	void forget(pid_t pid) { expected_.erase(pid); }
	bool raised_late() const { return raised_late_; }

private:
	struct Expected {
		Place place{};
		// The kernel lowers it once for each site.
		std::map<uint64_t, std::weak_ptr<const void>> sites;
	};

	std::map<pid_t, std::map<uint64_t, Expected>> expected_; // by the semaphore's address
	bool raised_late_ = false;
};

} // namespace nee

#endif
