/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The samples of sites that never enter the kernel, and so are not in perf record's file. They
 * are written to a file of their own in the order in which they are drained, and merged with
 * perf record's by time when the recording is finished.
 */
#ifndef PERF_NEE_RECORD_HIT_FILE_HPP
#define PERF_NEE_RECORD_HIT_FILE_HPP

#include <functional>
#include <optional>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/base/pending_file.hpp"
#include "nee/bridge/rewrite.h"

namespace nee {

// A hit as perf record would have sampled it. It points into the hit and into `chain`.
nee_sample sample_of(const DirectHit &hit, std::vector<uint64_t> &chain);

class HitFile {
public:
	// `probe` is the index that add() was given.
	using Visitor = std::function<void(size_t probe, const DirectHit &)>;

	// It is made for the first hit, on the file system of `output`, and has no name.
	explicit HitFile(std::string output) : output_(std::move(output)) {}

	void add(size_t probe, const DirectHit &hit);
	// Once it has failed, the hits that were not written and all later ones are dropped.
	Status flush();
	uint64_t bytes() const { return written_; }

	// Call it after the last flush(), to take the hits from the earliest.
	void rewind();
	// Visits, in order, the hits before `time` that it has not visited yet.
	Status take_before(uint64_t time, const Visitor &visit);
	uint64_t bytes_taken() const { return bytes_taken_; }

private:
	struct Entry {
		uint64_t time;
		uint64_t offset;
		uint64_t size;
	};

	Status write_buffer();
	Result<const char *> read(const Entry &entry);

	std::string output_;
	std::optional<PendingFile> file_;
	std::vector<Entry> index_;
	std::string buffer_; // what is yet to be written; later, what was last read
	uint64_t written_ = 0;
	Status status_;
	uint64_t buffer_offset_ = 0;
	size_t taken_ = 0;
	uint64_t bytes_taken_ = 0;
};

} // namespace nee

#endif
