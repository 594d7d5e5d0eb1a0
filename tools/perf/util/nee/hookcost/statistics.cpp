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

using Values = std::vector<double>;

template <typename Numbers>
double mean_of(const Numbers &numbers)
{
	return std::accumulate(numbers.begin(), numbers.end(), 0.0) / double(numbers.size());
}

// The mean of the middle half. Unlike a median, it resolves less than one step of the clock.
double middle_mean(Round round)
{
	const size_t quarter = round.size() / 4;
	const auto first = round.begin() + quarter, last = round.end() - quarter;

	std::nth_element(round.begin(), first, round.end());
	std::nth_element(first, last, round.end());
	return std::accumulate(first, last, 0.0) / double(last - first);
}

template <typename Summary>
Values summaries(const Rounds &rounds, Summary summary)
{
	Values values(rounds.size());
	std::transform(rounds.begin(), rounds.end(), values.begin(), summary);
	return values;
}

Values differences(const Values &before, Values after)
{
	std::transform(after.begin(), after.end(), before.begin(), after.begin(), std::minus<>());
	return after;
}

// The square of the standard error of their mean.
double variance_of_mean(const Values &values)
{
	const double mean = mean_of(values), count = double(values.size());
	double squares = 0;
	for (const double value : values)
		squares += (value - mean) * (value - mean);
	return squares / (count - 1) / count;
}

// Student's interval. The quantile is from the Cornish-Fisher series, which is within 0.2%
// from five degrees of freedom up.
Shift student_interval(double estimate, double variance, size_t values)
{
	const double z = Z_95, z2 = z * z, freedom = double(values - 1);
	const double quantile =
		z * (1 + (z2 + 1) / (4 * freedom) +
		     ((5 * z2 + 16) * z2 + 3) / (96 * std::pow(freedom, 2)) +
		     (((3 * z2 + 19) * z2 + 17) * z2 - 15) / (384 * std::pow(freedom, 3)));
	const double margin = quantile * std::sqrt(variance);
	return {estimate, estimate - margin, estimate + margin};
}

// The median of the values, and the interval of a rank test. If nothing has shifted, half of
// them are above zero, and that number has this variance.
Shift rank_interval(Values values, double variance)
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
	return {times.percentile(50), times.percentile(99), times.count(), times.mean()};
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
	return {at(50), at(99), all.size(), mean_of(all)};
}

bool Shift::within_noise() const
{
	return low < HALF_A_CLOCK_STEP && high > -HALF_A_CLOCK_STEP;
}

Shift mean_shift(const Rounds &before, const Rounds &after, bool paired)
{
	const Values starts = summaries(before, mean_of<Round>);
	const Values ends = summaries(after, mean_of<Round>);
	return student_interval(mean_of(ends) - mean_of(starts),
				paired ? variance_of_mean(differences(starts, ends))
				       : variance_of_mean(starts) + variance_of_mean(ends),
				std::min(starts.size(), ends.size()));
}

// Hodges and Lehmann's estimate, with the interval of Wilcoxon's signed-rank test if the rounds
// are paired, and otherwise that of Mann and Whitney's test.
Shift typical_shift(const Rounds &before, const Rounds &after, bool paired)
{
	const Values starts = summaries(before, middle_mean), ends = summaries(after, middle_mean);
	const double m = double(starts.size()), n = double(ends.size());
	Values shifts;
	if (paired) {
		const Values steps = differences(starts, ends);
		for (size_t first = 0; first < steps.size(); first++) {
			for (size_t second = first; second < steps.size(); second++)
				shifts.push_back((steps[first] + steps[second]) / 2);
		}
		return rank_interval(std::move(shifts), n * (n + 1) * (2 * n + 1) / 24);
	}
	for (const double end : ends) {
		for (const double start : starts)
			shifts.push_back(end - start);
	}
	return rank_interval(std::move(shifts), m * n * (m + n + 1) / 12);
}

} // namespace nee
