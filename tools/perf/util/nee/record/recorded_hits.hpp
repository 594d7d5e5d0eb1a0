/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_RECORDED_HITS_HPP
#define PERF_NEE_RECORD_RECORDED_HITS_HPP

#include <deque>
#include <map>

#include "nee/probe/session.hpp"
#include "nee/record/frame_readers.hpp"
#include "nee/record/hit_file.hpp"

namespace nee {

// Drains the sites that have rings of their own, into a HitFile for each of perf record's files.
// Probes are numbered in the order of the session's events.
class RecordedHits {
public:
	struct Batch {
		HitFile file;
		std::map<size_t, uint64_t> lost = {}; // by probe
	};

	RecordedHits(const Session &session, std::string output);

	// A running target has been hitting its sites since they were armed.
	void discard_earlier();
	void drain(FrameReaders &readers);
	const Status &status() const { return status_; }

	// Of the file that is being written.
	uint64_t bytes() const { return batches_.back().file.bytes(); }
	void end_file() { batches_.push_back({HitFile(output_)}); }
	// With `last`, it has all that are left: perf record may end before it switches files.
	Batch take_oldest(bool last);

private:
	std::vector<SiteSet *> sets_;
	std::string output_;
	std::deque<Batch> batches_;
	Status status_;
};

} // namespace nee

#endif
