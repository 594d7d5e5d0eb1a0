// SPDX-License-Identifier: GPL-2.0
#include "nee/base/histogram.hpp"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>

#include "nee/output/latency.hpp"

namespace nee {
namespace {

TEST(Histogram, AgreesWithTheSortedValues)
{
	std::mt19937_64 random(4);
	for (const size_t count : {1, 2, 99, 100, 101, 5000}) {
		Histogram histogram;
		Log2Counts expected;
		std::vector<uint64_t> values(count);
		for (uint64_t &value : values) {
			const unsigned shift = random() % 64;
			histogram.add(value = random() >> shift);
			const size_t bucket = 63 - __builtin_clzll(value | 1);
			expected.resize(std::max(expected.size(), bucket + 1));
			expected[bucket]++;
		}
		std::sort(values.begin(), values.end());
		EXPECT_EQ(histogram.min(), values.front());
		EXPECT_EQ(histogram.max(), values.back());
		EXPECT_EQ(histogram.log2_counts(), expected);
		for (const unsigned percent : {1, 50, 90, 99, 100}) {
			const uint64_t exact = values[(count * percent + 99) / 100 - 1];
			EXPECT_NEAR(histogram.percentile(percent), exact, exact * 0.004);
			EXPECT_EQ(__builtin_clzll(estimate_percentile(expected, percent) | 1),
				  __builtin_clzll(exact | 1));
		}
	}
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
