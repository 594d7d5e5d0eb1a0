// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/overhead.hpp"

namespace nee {

Overhead Overhead::of(const Timings &timings)
{
	const Rounds &before = timings.detached, &after = timings.attached;
	return {percentiles_of(before), percentiles_of(after),
		mean_shift(before, after, timings.alternated),
		typical_shift(before, after, timings.alternated), after.size()};
}

// A few long interrupts widen the mean's interval, but not that of the typical call. What a
// hook adds to most calls it adds to the mean too, so noise cannot hide that.
bool Overhead::settles(double limit_ns) const
{
	return mean.high <= limit_ns || mean.low > limit_ns || typical.low > limit_ns;
}

bool Overhead::exceeds(double limit_ns) const
{
	if (settles(limit_ns))
		return mean.high > limit_ns && !(mean.within_noise() && typical.within_noise());
	return mean.estimate > limit_ns && !mean.within_noise();
}

} // namespace nee
