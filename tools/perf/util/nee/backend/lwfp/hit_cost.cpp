// SPDX-License-Identifier: GPL-2.0
#include <algorithm>
#include <array>
#include <ctime>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/backend/lwfp/lwfp_set.hpp"

namespace nee {
namespace {

constexpr size_t BATCHES = 15, CALLS = 32;
constexpr size_t RING_BYTES = 2 * PAGE_BYTES;

void do_nothing()
{
	asm volatile("");
}

// The median, so that being preempted does not count.
uint64_t time_of_call()
{
	void (*volatile callee)() = do_nothing;
	std::array<uint64_t, BATCHES> times;
	for (uint64_t &time : times) {
		const uint64_t start = monotonic_ns();
		for (size_t call = 0; call < CALLS; call++)
			callee();
		time = (monotonic_ns() - start) / CALLS;
	}
	std::sort(times.begin(), times.end());
	return times[BATCHES / 2];
}

} // namespace

Result<uint64_t> measure_hit_cost(uint32_t pmu)
{
	const uint64_t unprobed = time_of_call();
	const auto set = NEE_TRY(LwfpSet::create(pmu, {}));
	const SiteRequest site{reinterpret_cast<uintptr_t>(do_nothing),
			       1,
			       0,
			       {{LWFP_OP_REG, 0, arch::STACK_POINTER}, {LWFP_OP_EMIT, 0, 0}}};
	const std::vector<Status> armed = NEE_TRY(set->add_in(getpid(), {site}));
	if (!armed.front())
		return armed.front().error();

	perf_event_attr attr = set->event();
	attr.disabled = 0;
	attr.sample_period = 1;
	attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			   PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
	attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	const Fd event = open_perf_event(attr, 0);
	// A ring that is only readable is overwritten, and never full.
	void *ring = event ? mmap(nullptr, RING_BYTES, PROT_READ, MAP_SHARED, event.get(), 0)
			   : MAP_FAILED;
	if (ring == MAP_FAILED)
		return fail_errno("cannot open an event");
	const uint64_t probed = time_of_call();
	munmap(ring, RING_BYTES);
	return probed - std::min(unprobed, probed);
}

} // namespace nee
