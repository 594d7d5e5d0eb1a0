// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nee {
namespace {

constexpr double Z_95 = 1.96;
constexpr double HALF_A_CLOCK_STEP = 0.5;

// Counted from zero.
uint64_t rank_of(uint64_t percent, uint64_t count)
{
	return (count * percent + 99) / 100 - 1;
}

std::vector<double> middle_means(const Rounds &rounds)
{
	std::vector<double> means;
	for (const Round &round : rounds)
		means.push_back(middle_mean(round));
	return means;
}

// If nothing has shifted, half of the values are above zero, with that variance.
Shift shift_from(std::vector<double> values, double variance)
{
	std::sort(values.begin(), values.end());
	const size_t count = values.size();
	const double outside = double(count) / 2 - Z_95 * std::sqrt(variance) - 0.5;
	const size_t cut = size_t(std::max(outside, 0.0));

	return {(values[(count - 1) / 2] + values[count / 2]) / 2, values[cut],
		values[count - 1 - cut]};
}

} // namespace

Percentiles percentiles_of(const Histogram &times)
{
	return {times.percentile(50), times.percentile(99), times.count()};
}

Percentiles percentiles_of(const Rounds &rounds)
{
	Round all;
	for (const Round &round : rounds)
		all.insert(all.end(), round.begin(), round.end());
	if (all.empty())
		return {};
	const auto at = [&](uint64_t percent) {
		const auto place = all.begin() + rank_of(percent, all.size());
		std::nth_element(all.begin(), place, all.end());
		return *place;
	};
	return {at(50), at(99), all.size()};
}

double middle_mean(Round round)
{
	const size_t quarter = round.size() / 4;
	const auto first = round.begin() + quarter, last = round.end() - quarter;

	std::nth_element(round.begin(), first, round.end());
	std::nth_element(first, last, round.end());
	return std::accumulate(first, last, 0.0) / double(last - first);
}

bool Shift::within_noise() const
{
	return low < HALF_A_CLOCK_STEP && high > -HALF_A_CLOCK_STEP;
}

// The interval is that of Wilcoxon's signed-rank test.
Shift shift_of_pairs(const Rounds &before, const Rounds &after)
{
	std::vector<double> steps, averages;
	for (size_t index = 0; index < before.size(); index++) {
		steps.push_back(middle_mean(after[index]) - middle_mean(before[index]));
		for (const double step : steps)
			averages.push_back((step + steps.back()) / 2);
	}
	const double n = double(steps.size());
	return shift_from(std::move(averages), n * (n + 1) * (2 * n + 1) / 24);
}

// The interval is that of Mann and Whitney's test.
Shift shift_of_groups(const Rounds &before, const Rounds &after)
{
	const std::vector<double> starts = middle_means(before);
	std::vector<double> steps;
	for (const double end : middle_means(after)) {
		for (const double start : starts)
			steps.push_back(end - start);
	}
	const double m = double(before.size()), n = double(after.size());
	return shift_from(std::move(steps), m * n * (m + n + 1) / 12);
}

Percentiles FineHistogram::percentiles() const
{
	const uint64_t total = std::accumulate(counts, counts + BUCKETS, uint64_t(0));
	if (!total)
		return {};
	const auto at = [&](uint64_t percent) {
		uint32_t bucket = 0;
		for (uint64_t rank = rank_of(percent, total); rank >= counts[bucket]; bucket++)
			rank -= counts[bucket];
		const uint32_t shift = std::max(bucket / STEPS, 1U) - 1;
		return (uint64_t(bucket - shift * STEPS) << shift) + (uint64_t(1) << shift) / 2;
	};
	return {at(50), at(99), total};
}

} // namespace nee
