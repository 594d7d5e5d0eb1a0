/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A call's duration is the time between two hits, less what the probes took of that: the end of
 * the first hit, the start of the second, and all of each hit that the thread had in between.
 */
#ifndef PERF_NEE_MEASURE_PROBE_TIME_HPP
#define PERF_NEE_MEASURE_PROBE_TIME_HPP

#include <cstdint>

namespace nee {

// The cause for a mark.
constexpr const char *UNKNOWN_COST =
	"its times include the probes' cost, which could not be measured";

// Time that went to probes, and not to the program.
struct ProbeTime {
	uint64_t ns = 0;
	uint64_t in_traps_ns = 0;     // the part of that in hits that entered the kernel
	uint64_t beside_loops_ns = 0; // the part in hits with HitCost::slows_loop

	ProbeTime &operator+=(const ProbeTime &more)
	{
		return *this = {ns + more.ns, in_traps_ns + more.in_traps_ns,
				beside_loops_ns + more.beside_loops_ns};
	}

	// Why the time that remains once this is taken off may be wrong; or null.
	const char *doubt(double remaining_ns) const
	{
		// A trap's cost varies by about a tenth from one moment to the next. So what is
		// left is good to a twentieth only if it is twice as long as the traps were.
		if (remaining_ns < 2 * double(in_traps_ns))
			return "its times are rough, as its probes trap and its calls are short";
		if (beside_loops_ns)
			return "its times may be too long, as a debug register slows the loop beside it";
		return nullptr;
	}
};

// What the probes have cost a hit's thread.
struct HitTolls {
	ProbeTime own;	  // of this hit
	ProbeTime so_far; // up to its time stamp

	// Since another hit's so_far. Of a call that changed threads, only the ends are known.
	ProbeTime since(const ProbeTime &earlier, bool same_thread) const
	{
		if (!same_thread || so_far.ns < earlier.ns)
			return own;
		return {so_far.ns - earlier.ns, so_far.in_traps_ns - earlier.in_traps_ns,
			so_far.beside_loops_ns - earlier.beside_loops_ns};
	}
};

} // namespace nee

#endif
