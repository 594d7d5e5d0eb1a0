/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_PROBE_EVENTS_HPP
#define PERF_NEE_RECORD_PROBE_EVENTS_HPP

#include <string>
#include <vector>

#include "nee/backend/backend.hpp"

namespace nee {

// perf record cannot open events that come late. So a set's own events
// write to the rings of their probe's event, and are given its id when the file is finished.
class ProbeEvents {
public:
	// Call both before perf record is forked.
	void add(const std::string &event_name, SiteSet &sites);
	Status prepare();
	bool empty() const { return probes_.empty(); }

	// In its process.
	void enter_recorder() const;
	// Once its events are enabled.
	Status connect(pid_t recorder);
	// Of all of perf record's events, in its order.
	std::vector<std::string> event_names() const;
	// The ids under which the set has written samples for that event.
	std::vector<uint64_t> ids_of(const std::string &event_name) const;

private:
	struct RecordedSites {
		std::string name;
		SiteSet *sites;
		std::shared_ptr<SampleOutlet> outlet = nullptr;
	};

	std::vector<RecordedSites> probes_;
	Fd opened_; // a file of struct nee_opened_event
	std::vector<Fd> rings_;
};

} // namespace nee

#endif
