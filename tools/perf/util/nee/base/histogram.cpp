// SPDX-License-Identifier: GPL-2.0
#include "nee/base/histogram.hpp"

#include <algorithm>
#include <numeric>

namespace nee {
namespace {

// Each power of two is cut into 2^FINE_BITS buckets.
constexpr unsigned FINE_BITS = 7;

unsigned log2_of(uint64_t value)
{
	return 63 - __builtin_clzll(value | 1);
}

size_t bucket_of(uint64_t value)
{
	const size_t shift = std::max(log2_of(value), FINE_BITS) - FINE_BITS;
	return (shift << FINE_BITS) + (value >> shift);
}

uint64_t middle_of(size_t bucket)
{
	const size_t shift = std::max<size_t>(bucket >> FINE_BITS, 1) - 1;
	return ((bucket - (shift << FINE_BITS)) << shift) + (1ULL << shift) / 2;
}

struct Rank {
	size_t bucket;
	uint64_t within; // from one
};

// There must be a value.
Rank rank_of(const std::vector<uint64_t> &buckets, uint64_t count, unsigned percent)
{
	const uint64_t rank = count / 100 * percent + (count % 100 * percent + 99) / 100;
	Rank found{0, std::clamp<uint64_t>(rank, 1, count)};
	while (found.within > buckets[found.bucket])
		found.within -= buckets[found.bucket++];
	return found;
}

} // namespace

void Histogram::add(uint64_t value, uint64_t times)
{
	if (!times)
		return;
	const size_t bucket = bucket_of(value);
	if (bucket >= buckets_.size())
		buckets_.resize(bucket + 1);
	buckets_[bucket] += times;
	min_ = count_ ? std::min(min_, value) : value;
	max_ = std::max(max_, value);
	count_ += times;
	sum_ += double(value) * double(times);
}

uint64_t Histogram::percentile(unsigned percent) const
{
	if (!count_)
		return 0;
	return std::clamp(middle_of(rank_of(buckets_, count_, percent).bucket), min_, max_);
}

Log2Counts Histogram::log2_counts() const
{
	Log2Counts counts(count_ ? log2_of(max_) + 1 : 0);
	for (size_t bucket = 0; bucket < buckets_.size(); bucket++)
		counts[log2_of(middle_of(bucket))] += buckets_[bucket];
	return counts;
}

uint64_t estimate_percentile(const Log2Counts &counts, unsigned percent)
{
	const uint64_t count = std::accumulate(counts.begin(), counts.end(), uint64_t(0));
	if (!count)
		return 0;
	const auto [bucket, within] = rank_of(counts, count, percent);
	const uint64_t least = 1ULL << bucket;
	return least + uint64_t(double(least) * (double(within) - 0.5) / double(counts[bucket]));
}

} // namespace nee
