/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_LINE_WRITER_HPP
#define PERF_NEE_OUTPUT_LINE_WRITER_HPP

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "nee/output/output_file.hpp"

namespace nee {

// Writes whole lines from a thread of its own, so that a slow reader holds up
// neither the session's loop nor, through it, the target.
class LineWriter {
public:
	explicit LineWriter(const OutputFile &file);
	LineWriter(const LineWriter &) = delete;
	LineWriter &operator=(const LineWriter &) = delete;
	~LineWriter() { (void)finish(); }

	// Empties `lines`, and never waits.
	void send(std::string &lines);
	// Whether so much is queued that the caller should make no more lines for now.
	bool full();
	// The first failure so far; its code is EPIPE if the reader has gone.
	Status status();
	// Waits until all is written, but for no more than `ms`.
	void wait(uint64_t ms);
	// Waits until all is written, and returns status().
	Status finish();

private:
	void run();

	const OutputFile &file_;
	std::mutex mutex_;
	std::condition_variable changed_;
	std::string queued_;
	size_t unwritten_ = 0;
	bool finished_ = false;
	Status status_;
	std::thread thread_;
};

} // namespace nee

#endif
