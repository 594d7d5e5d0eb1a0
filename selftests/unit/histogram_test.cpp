// SPDX-License-Identifier: GPL-2.0
#include "nee/base/histogram.hpp"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>

#include "nee/output/columns.hpp"

namespace nee {
namespace {

TEST(Histogram, AgreesWithTheSortedValues)
{
	std::mt19937_64 random(4);
	for (const size_t count : {1, 2, 99, 100, 101, 5000}) {
		Histogram histogram, coarse(0), halves[2];
		Log2Counts expected;
		std::vector<uint64_t> values(count);
		for (uint64_t &value : values) {
			const unsigned shift = random() % 64;
			histogram.add(value = random() >> shift);
			coarse.add_bucket(coarse.bucket_of(value), 1, value, value);
			halves[value & 1].add(value);
			const size_t bucket = 63 - __builtin_clzll(value | 1);
			expected.resize(std::max(expected.size(), bucket + 1));
			expected[bucket]++;
		}
		std::sort(values.begin(), values.end());
		EXPECT_EQ(histogram.min(), values.front());
		EXPECT_EQ(histogram.max(), values.back());
		EXPECT_EQ(histogram.log2_counts(), expected);
		EXPECT_EQ(coarse.log2_counts(), expected);
		EXPECT_EQ(coarse.max(), values.back());
		halves[0].merge(halves[1]);
		for (const unsigned percent : {1, 50, 90, 99, 100}) {
			const uint64_t exact = values[(count * percent + 99) / 100 - 1];
			EXPECT_NEAR(histogram.percentile(percent), exact, exact * 0.004);
			EXPECT_EQ(halves[0].percentile(percent), histogram.percentile(percent));
			EXPECT_EQ(coarse.bucket_of(coarse.percentile(percent)),
				  coarse.bucket_of(exact));
		}
	}
}

TEST(Histogram, ABucketStandsForItsMiddle)
{
	Histogram histogram(4);
	histogram.add_bucket(31, 1);
	histogram.add_bucket(16 * 5 + (1000 >> 5), 1);
	EXPECT_EQ(histogram.percentile(50), 31U);
	EXPECT_EQ(histogram.percentile(100), 992U + 16);
}

TEST(Histogram, DurationsHaveThreeDigits)
{
	EXPECT_EQ(duration_text(999), "999 ns");
	EXPECT_EQ(duration_text(1250), "1.25 us");
	EXPECT_EQ(duration_text(9996), "10.0 us");
	EXPECT_EQ(duration_text(999600), "1.00 ms");
	EXPECT_EQ(duration_text(7200000000000), "7200 s");
}

} // namespace
} // namespace nee
