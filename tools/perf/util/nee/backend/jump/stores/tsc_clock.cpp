// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/stores/tsc_clock.hpp"

#include <algorithm>
#include <unistd.h>

#include "nee/arch/x86_64/stubs/stub_body.hpp"
#include "nee/arch/x86_64/stubs/stub_cpu.hpp"
#include "nee/base/system.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

// Readings that are any closer give too rough a rate.
constexpr uint64_t LEAST_INTERVAL = 2 * NS_PER_MS;
constexpr size_t MOST_READINGS = 4096;
constexpr double FURTHEST_AHEAD = 10.0 * NS_PER_SECOND;
constexpr unsigned TRIES = 5;

} // namespace

// The kernel tests the counter, and takes it off this list if it fails.
Status check_tsc()
{
	static const Result<std::string> sources =
		read_file("/sys/devices/system/clocksource/clocksource0/available_clocksource");
	// For the first second after boot, it is called tsc-early.
	if (!sources || !contains(" " + *sources, " tsc") || !arch::stubs_can_time())
		return fail("a jump tells the time by the TSC, which the kernel does not trust");
	return {};
}

void TscClock::observe()
{
	while (readings_.size() == 1 && monotonic_ns() - readings_.back().time < LEAST_INTERVAL)
		usleep(LEAST_INTERVAL / 4000);
	if (monotonic_ns() - readings_.back().time >= LEAST_INTERVAL)
		read();
}

void TscClock::read()
{
	// The try that took least was not interrupted.
	Reading best = {};
	uint64_t least = UINT64_MAX;
	for (unsigned tries = 0; tries < TRIES; tries++) {
		const uint64_t before = arch::read_tsc(), time = monotonic_ns();
		if (const uint64_t taken = arch::read_tsc() - before; taken < least) {
			least = taken;
			best = {before + taken / 2, time};
		}
	}
	readings_.push_back(best);
	if (readings_.size() > MOST_READINGS)
		readings_.pop_front();
}

double TscClock::ns_per_tick() const
{
	return double(readings_.back().time - readings_.front().time) /
	       double(readings_.back().ticks - readings_.front().ticks);
}

uint64_t TscClock::time_of(uint64_t ticks) const
{
	const auto after =
		std::partition_point(readings_.begin() + 1, readings_.end() - 1,
				     [&](const Reading &one) { return one.ticks < ticks; });
	const Reading &before = after[-1];
	const double share =
		double(int64_t(ticks - before.ticks)) / double(after->ticks - before.ticks);
	// The target can have written any number.
	const double since = share * double(after->time - before.time);
	return before.time +
	       int64_t(std::clamp(since, -double(before.time),
				  FURTHEST_AHEAD + double(after->time - before.time)));
}

} // namespace nee
