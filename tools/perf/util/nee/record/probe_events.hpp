/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_PROBE_EVENTS_HPP
#define PERF_NEE_RECORD_PROBE_EVENTS_HPP

#include <string>
#include <vector>

#include "nee/backend/backend.hpp"

namespace nee {

// perf record cannot open events that come late. So a set's own events
// write to the rings of their probe's event, and take its id once the file is written.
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
	// Once it has ended.
	Status finish(const std::string &path) const;

private:
	struct RecordedSites {
		std::string name;
		SiteSet *sites;
		uint64_t id = 0;
		std::shared_ptr<SampleOutlet> outlet = nullptr;
	};

	void relabel(char *record, size_t size) const;

	std::vector<RecordedSites> probes_;
	Fd opened_; // a file of struct nee_opened_event
	std::vector<Fd> rings_;
};

} // namespace nee

#endif
