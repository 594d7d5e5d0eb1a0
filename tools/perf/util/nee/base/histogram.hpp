/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_HISTOGRAM_HPP
#define PERF_NEE_BASE_HISTOGRAM_HPP

#include <cstdint>
#include <vector>

namespace nee {

// Element N counts the values from 2^N up to 2^(N+1) - 1; the first counts zero as well.
using Log2Counts = std::vector<uint64_t>;

// Any number of values in at most 60 KiB.
class Histogram {
public:
	void add(uint64_t value, uint64_t times = 1);

	uint64_t count() const { return count_; }
	// These three are exact, and zero if there is no value.
	uint64_t min() const { return min_; }
	uint64_t max() const { return max_; }
	double mean() const { return count_ ? sum_ / double(count_) : 0; }
	// The least value that so many in a hundred do not exceed, to within 0.4%.
	uint64_t percentile(unsigned percent) const;
	Log2Counts log2_counts() const;

private:
	std::vector<uint64_t> buckets_;
	uint64_t count_ = 0;
	uint64_t min_ = 0;
	uint64_t max_ = 0;
	double sum_ = 0;
};

// The same from coarse counts: an estimate, which lies in the right bucket.
uint64_t estimate_percentile(const Log2Counts &counts, unsigned percent);

} // namespace nee

#endif
