/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_SERIES_SERIES_FINISHER_HPP
#define PERF_NEE_RECORD_SERIES_SERIES_FINISHER_HPP

#include <functional>
#include <string>
#include <sys/types.h>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// Finishes the recordings of a series one at a time, each in a fork of the tool. That sees all
// that the tool knew at the time, does not hold up the run, and takes its memory with it.
class SeriesFinisher {
public:
	// Runs in the fork. It is given the tasks that the last one left alive, as LiveTasks has
	// them, and replaces them with its own.
	using Job = std::function<Status(std::string &tasks)>;

	SeriesFinisher() = default;
	SeriesFinisher(const SeriesFinisher &) = delete;
	SeriesFinisher &operator=(const SeriesFinisher &) = delete;
	~SeriesFinisher() { reap(0); }

	// It must not be busy.
	void start(const Job &job);
	bool busy();
	void wait() { reap(0); }
	// The first failure so far.
	const Status &status() const { return status_; }
	const std::string &tasks() const { return tasks_; }

private:
	void reap(int options);

	pid_t pid_ = 0;
	Fd answer_; // the fork's tasks, or its error
	std::string tasks_;
	Status status_;
};

} // namespace nee

#endif
