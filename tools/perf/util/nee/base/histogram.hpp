/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_HISTOGRAM_HPP
#define PERF_NEE_BASE_HISTOGRAM_HPP

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace nee {

// Element N counts the values from 2^N up to 2^(N+1) - 1; the first counts zero as well.
using Log2Counts = std::vector<uint64_t>;

// A log-linear histogram: each power of two is cut into 2^bits buckets, and small values have a
// bucket each. The bucket of a value is (s << bits) + (value >> s), for the least s that leaves
// value >> s below 2 << bits. Code that counts elsewhere, as a BPF program does, uses that
// formula with as many bits as it can afford, and hands its counts to add_bucket().
class Histogram {
public:
	// The default gives percentiles to within 0.4%. Only buckets in use take memory.
	Histogram() = default;
	explicit Histogram(unsigned bits) : bits_(bits) {}

	void add(uint64_t value, uint64_t times = 1);
	// Values of which only the bucket is known. Each is taken to be in its middle.
	void add_bucket(size_t bucket, uint64_t count);
	// Values of one bucket whose sum and maximum are known too.
	void add_bucket(size_t bucket, uint64_t count, uint64_t sum, uint64_t max);
	// `other` must have as many bits.
	void merge(const Histogram &other);

	size_t bucket_of(uint64_t value) const;
	uint64_t count() const { return count_; }
	// These three are zero if there is no value.
	uint64_t min() const { return min_; }
	uint64_t max() const { return max_; }
	double mean() const { return count_ ? sum_ / double(count_) : 0; }
	// The least value that so many in a hundred do not exceed: an estimate in the right bucket.
	uint64_t percentile(unsigned percent) const;
	Log2Counts log2_counts() const;

private:
	void add_totals(uint64_t count, double sum, uint64_t min, uint64_t max);
	uint64_t least_in(size_t bucket) const;
	uint64_t width_of(size_t bucket) const;

	unsigned bits_ = 7;
	std::map<size_t, uint64_t> buckets_;
	uint64_t count_ = 0;
	uint64_t min_ = 0;
	uint64_t max_ = 0;
	double sum_ = 0;
};

} // namespace nee

#endif
