/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A call's duration is the time between two hits, less what the probes took of that: the end of
 * the first hit, the start of the second, and all of each hit that the thread had in between.
 */
#ifndef PERF_NEE_MEASURE_PROBE_TIME_HPP
#define PERF_NEE_MEASURE_PROBE_TIME_HPP

#include <algorithm>
#include <cstdint>

namespace nee {

// Causes for marks.
constexpr const char *UNKNOWN_COST =
	"its times include the probes' cost, which could not be measured";
constexpr const char *UNSEEN_COST = "its times may include the cost of probes on its callees";

// A duration counts as right if it is within 5% or 30 ns.
inline bool is_tolerable(double error_ns, double total_ns, uint64_t calls)
{
	return error_ns <= total_ns / 20 || error_ns <= 30 * double(calls);
}

// Time that went to probes, and not to the program.
struct ProbeTime {
	uint64_t ns = 0;
	// These are parts of it.
	uint64_t in_traps_ns = 0;     // in hits that entered the kernel
	uint64_t beside_loops_ns = 0; // in hits with HitCost::slows_loop
	uint64_t in_enclaves_ns = 0;  // in hits with HitCost::leaves_enclave
	uint64_t nested_ns = 0;	      // in the stubs of jumps, between the ends of a call

	ProbeTime &operator+=(const ProbeTime &more)
	{
		return *this = {ns + more.ns, in_traps_ns + more.in_traps_ns,
				beside_loops_ns + more.beside_loops_ns,
				in_enclaves_ns + more.in_enclaves_ns, nested_ns + more.nested_ns};
	}

	// Why the time that remains of these calls, once this is taken off, may be wrong; or null.
	const char *doubt(double remaining_ns, uint64_t calls = 1) const
	{
		// The tool has no enclave in which to measure an exit, and the debug accesses that
		// go with it. It allows them the time of sixty traps, as on the SGX model.
		if (!is_tolerable(60 * double(in_enclaves_ns), remaining_ns, calls))
			return "its times may be too long, as each hit of its probes leaves the enclave";
		// A trap's cost varies by up to a third from one moment to the next.
		if (!is_tolerable(double(in_traps_ns) / 3, remaining_ns, calls))
			return "its times are rough, as its probes trap and its calls are short";
		if (beside_loops_ns)
			return "its times may be too long, as a debug register slows the loop beside it";
		// A stub's varies by a quarter, with the caches and the code around it.
		if (!is_tolerable(double(nested_ns) / 4, remaining_ns, calls))
			return "its times are rough, as probes on its callees took much of them";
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
		ProbeTime spent{so_far.ns - earlier.ns, so_far.in_traps_ns - earlier.in_traps_ns,
				so_far.beside_loops_ns - earlier.beside_loops_ns,
				so_far.in_enclaves_ns - earlier.in_enclaves_ns};
		const uint64_t in_stubs = spent.ns - spent.in_traps_ns;
		spent.nested_ns = in_stubs - std::min(in_stubs, own.ns);
		return spent;
	}
};

} // namespace nee

#endif
