/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_SAMPLE_OUTLET_HPP
#define PERF_NEE_BACKEND_SAMPLE_OUTLET_HPP

#include <linux/perf_event.h>
#include <unordered_set>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// Lets events that come and go write to a reader's rings, in the form of the reader's event.
class SampleOutlet {
public:
	struct Ring {
		int cpu;
		int fd; // it must stay open for as long as sites are armed
	};

	SampleOutlet(const perf_event_attr &model, std::vector<Ring> rings);

	// It says what a sample holds, and nothing of what causes one.
	perf_event_attr &attr() { return attr_; }
	const std::vector<Ring> &rings() const { return rings_; }

	Status connect(const Fd &event, const Ring &ring);
	// Whether an event with this id has ever been connected.
	bool has_connected(uint64_t id) const { return ids_.count(id); }

private:
	perf_event_attr attr_ = {};
	std::vector<Ring> rings_;
	std::unordered_set<uint64_t> ids_;
};

struct EventTotals {
	uint64_t count = 0;
	uint64_t lost = 0; // samples; known only with PERF_FORMAT_LOST

	void add(const std::vector<Fd> &events);
};

} // namespace nee

#endif
