/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_STORES_TSC_CLOCK_HPP
#define PERF_NEE_BACKEND_JUMP_STORES_TSC_CLOCK_HPP

#include <cstdint>
#include <deque>

#include "nee/base/result.hpp"

namespace nee {

// Fails unless the time-stamp counter runs at one rate, and in step on all CPUs.
Status check_tsc();

// Turns ticks of that counter into CLOCK_MONOTONIC, whose rate NTP keeps changing. It reads both
// from time to time, and interpolates.
class TscClock {
public:
	TscClock() { read(); }

	// Call it before converting ticks that were taken since the last call.
	void observe();
	uint64_t time_of(uint64_t ticks) const;
	double ns_per_tick() const;

private:
	struct Reading {
		uint64_t ticks;
		uint64_t time;
	};

	void read();

	std::deque<Reading> readings_;
};

} // namespace nee

#endif
