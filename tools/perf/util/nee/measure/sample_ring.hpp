/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_SAMPLE_RING_HPP
#define PERF_NEE_MEASURE_SAMPLE_RING_HPP

#include <ctime>
#include <linux/perf_event.h>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

constexpr int RING_CLOCK = CLOCK_MONOTONIC;

// The buffer for one CPU's records. It belongs to an event on the tool itself,
// and so outlasts every thread whose events write to it.
class SampleRing {
public:
	// One for each online CPU, as large as the user may lock.
	static Result<std::vector<SampleRing>> open_all();
	SampleRing(SampleRing &&other) noexcept;
	~SampleRing();

	int cpu() const { return cpu_; }
	// For PERF_EVENT_IOC_SET_OUTPUT. It is readable each time that an eighth has been written.
	int fd() const { return fd_.get(); }
	// Moves all complete records to the end of `records`.
	void take(std::string &records);

private:
	SampleRing() = default;
	static Result<std::vector<SampleRing>> open_each(size_t size);

	int cpu_ = 0;
	Fd fd_;
	perf_event_mmap_page *page_ = nullptr;
};

} // namespace nee

#endif
