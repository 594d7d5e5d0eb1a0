// SPDX-License-Identifier: GPL-2.0
#include "nee/base/histogram.hpp"

#include <algorithm>

namespace nee {
namespace {

unsigned log2_of(uint64_t value)
{
	return 63 - __builtin_clzll(value | 1);
}

} // namespace

size_t Histogram::bucket_of(uint64_t value) const
{
	const size_t shift = std::max(log2_of(value), bits_) - bits_;
	return (shift << bits_) + (value >> shift);
}

uint64_t Histogram::width_of(size_t bucket) const
{
	return 1ULL << (std::max<size_t>(bucket >> bits_, 1) - 1);
}

uint64_t Histogram::least_in(size_t bucket) const
{
	const size_t shift = log2_of(width_of(bucket));
	return (bucket - (shift << bits_)) << shift;
}

void Histogram::add_totals(uint64_t count, double sum, uint64_t min, uint64_t max)
{
	min_ = count_ ? std::min(min_, min) : min;
	max_ = std::max(max_, max);
	count_ += count;
	sum_ += sum;
}

void Histogram::add(uint64_t value, uint64_t times)
{
	if (!times)
		return;
	buckets_[bucket_of(value)] += times;
	add_totals(times, double(value) * double(times), value, value);
}

void Histogram::add_bucket(size_t bucket, uint64_t count)
{
	add(least_in(bucket) + width_of(bucket) / 2, count);
}

void Histogram::add_bucket(size_t bucket, uint64_t count, uint64_t sum, uint64_t max)
{
	if (!count)
		return;
	buckets_[bucket] += count;
	add_totals(count, double(sum), std::min(least_in(bucket), max), max);
}

void Histogram::merge(const Histogram &other)
{
	if (!other.count_)
		return;
	for (const auto &[bucket, count] : other.buckets_)
		buckets_[bucket] += count;
	add_totals(other.count_, other.sum_, other.min_, other.max_);
}

uint64_t Histogram::percentile(unsigned percent) const
{
	if (!count_)
		return 0;
	const uint64_t nearest = count_ / 100 * percent + (count_ % 100 * percent + 99) / 100;
	uint64_t rank = std::clamp<uint64_t>(nearest, 1, count_);
	auto bucket = buckets_.begin();
	for (; rank > bucket->second; ++bucket)
		rank -= bucket->second;

	// The middle has the least worst error, but of a whole power of two it says too little.
	const double share = bits_ ? 0.5 : (double(rank) - 0.5) / double(bucket->second);
	const uint64_t offset = uint64_t(double(width_of(bucket->first)) * share);
	return std::clamp(least_in(bucket->first) + offset, min_, max_);
}

Log2Counts Histogram::log2_counts() const
{
	Log2Counts counts(count_ ? log2_of(least_in(buckets_.rbegin()->first)) + 1 : 0);
	for (const auto &[bucket, count] : buckets_)
		counts[log2_of(least_in(bucket))] += count;
	return counts;
}

} // namespace nee
