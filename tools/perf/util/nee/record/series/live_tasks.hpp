/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_SERIES_LIVE_TASKS_HPP
#define PERF_NEE_RECORD_SERIES_LIVE_TASKS_HPP

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "nee/base/address_map.hpp"
#include "nee/bridge/rewrite.h"

namespace nee {

// The COMM and MMAP2 records of the tasks that are alive at the current point of a rewrite.
// The next file of a series starts with them, since perf record describes again only the
// threads that it began with, and not the threads and processes that those have started.
class LiveTasks {
public:
	void on_mapping(const nee_mapping &mapping);
	void on_task(const nee_task &task);
	// For nee_rewrite_continue().
	std::string records() const;

private:
	using Record = std::shared_ptr<const std::string>;
	using Mapping = std::pair<uint64_t, Record>; // after so many others

	struct Process {
		std::map<uint32_t, Record> names; // by tid; null if unknown
		AddressMap<Mapping> mappings;
	};

	std::unordered_map<uint32_t, Process> processes_;
	uint64_t mappings_seen_ = 0;
};

} // namespace nee

#endif
