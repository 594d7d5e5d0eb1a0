/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A sample is read some time after it was taken, and by then other code may be where it points.
 * Nothing in a Method says when it was put there, so this follows the chances that HotSpot has had
 * to free one. Before it frees a method or its code, it makes sure that no thread is running it.
 * Each such pass starts a new era. What runs at any time in an era is not replaced in that era.
 *
 * The passes are the collections that unload classes and code, the sweeps of JDK 17's code cache
 * and, once an agent has redefined a class, any safepoint. HotSpot counts each of these.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_LIFETIMES_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_LIFETIMES_HPP

#include <vector>

#include "nee/env/environment.hpp"

namespace nee {

// When each era was seen to last. Times are by CLOCK_MONOTONIC.
class Eras {
public:
	struct Era {
		uint64_t number;
		uint64_t start, end; // it began no later, and ended no sooner
	};
	// The numbers of the eras that a time can be in.
	struct Candidates {
		uint64_t first, last;
	};

	// Takes a poll that was made between two times, and found so many passes since the last.
	void advance(uint64_t passes, uint64_t before, uint64_t after);
	const Era &current() const { return eras_.back(); }
	// After the last poll, `last` is UINT64_MAX.
	Candidates at(uint64_t time) const;
	void forget_before(uint64_t time);

private:
	std::vector<Era>::const_iterator first_lasting_to(uint64_t time) const;

	std::vector<Era> eras_{{0, 0, 0}};
};

class Lifetimes {
public:
	explicit Lifetimes(const CodeUnit &libjvm);

	// Call it often. Fails once the JVM has exited.
	bool poll(const Process &process);
	const Eras &of_code() const { return code_; }
	const Eras &of_methods() const { return methods_; }
	void forget_before(uint64_t time);

private:
	struct Counters {
		uint64_t unloadings = 0, sweeps = 0, safepoints = 0, redefinitions = 0;
	};
	struct Passes {
		uint64_t of_code, of_methods;
	};

	std::optional<Passes> count_passes(const Process &process);
	std::optional<Passes> watch_vm_thread(const Process &process);

	Counters addresses_; // zero for one that libjvm does not name
	Counters counts_;
	pid_t vm_thread_ = 0;
	std::string vm_thread_switches_;
	Eras code_, methods_;
};

} // namespace nee

#endif
