// SPDX-License-Identifier: GPL-2.0
/*
 * The clock is read before and after each call of a probed function, and the hit's own time
 * stamp divides the time between. Medians leave out the calls that were interrupted.
 */
#include "nee/backend/hit_cost.hpp"

#include <algorithm>
#include <ctime>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/arch/x86_64/registers.hpp"

namespace nee {
namespace {

constexpr size_t CALLS = 501;
constexpr size_t RING_BYTES = PAGE_BYTES;
// After a sample's header come its id, its address and its thread.
constexpr size_t TIME_OFFSET = 4 * sizeof(uint64_t);

uint64_t median(std::vector<uint64_t> times)
{
	std::sort(times.begin(), times.end());
	return times[times.size() / 2];
}

uint64_t time_of_call(void (*function)())
{
	std::vector<uint64_t> times(CALLS);
	for (uint64_t &time : times) {
		const uint64_t start = monotonic_ns();
		function();
		time = monotonic_ns() - start;
	}
	return median(times);
}

Result<HitCost> time_hits(void (*function)(), uint64_t unprobed, perf_event_mmap_page &ring)
{
	const auto *words = reinterpret_cast<const volatile uint64_t *>(&ring);
	std::vector<uint64_t> before, after;
	for (size_t call = 0; call < CALLS; call++) {
		const uint64_t start = monotonic_ns();
		function();
		const uint64_t end = monotonic_ns();

		const uint64_t head = __atomic_load_n(&ring.data_head, __ATOMIC_ACQUIRE);
		const uint64_t offset = PAGE_BYTES + (ring.data_tail + TIME_OFFSET) % RING_BYTES;
		const uint64_t stamp = words[offset / sizeof(uint64_t)];
		__atomic_store_n(&ring.data_tail, head, __ATOMIC_RELEASE);
		if (stamp < start || stamp > end)
			continue;
		before.push_back(stamp - start);
		after.push_back(end - stamp);
	}
	if (before.empty())
		return fail("no hit was seen");
	const auto less_clock = [&](uint64_t ns) { return ns - std::min(ns, unprobed / 2); };
	return HitCost{less_clock(median(before)), less_clock(median(after))};
}

Result<HitCost> measure_on(int cpu, SiteSet &set, void (*function)())
{
	const uint64_t unprobed = time_of_call(function);
	perf_event_attr model = dummy_event();
	model.use_clockid = 1;
	model.clockid = CLOCK_MONOTONIC;
	const Fd owner = open_perf_event(model, 0, cpu);
	void *memory = mmap(nullptr, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
			    owner.get(), 0);
	if (memory == MAP_FAILED)
		return fail_errno("cannot map a buffer");
	const auto unmap = [](perf_event_mmap_page *page) {
		munmap(page, PAGE_BYTES + RING_BYTES);
	};
	const std::unique_ptr<perf_event_mmap_page, decltype(unmap)> ring(
		static_cast<perf_event_mmap_page *>(memory), unmap);

	model.sample_period = 1;
	model.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			    PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
	const SampleOutlet::Rings rings{{cpu, owner.get()}};
	EventOpener opener({false, false, false});
	NEE_CHECK(set.sample_hits(std::make_shared<SampleOutlet>(model, rings), &opener));
	NEE_CHECK(opener.open_on({gettid()}));

	const SiteRequest site{reinterpret_cast<uintptr_t>(function),
			       1,
			       0,
			       {{LWFP_OP_REG, 0, arch::STACK_POINTER}, {LWFP_OP_EMIT, 0, 0}}};
	const std::vector<Status> armed = set.add(NEE_TRY(Process::open(getpid())), {site});
	NEE_CHECK(armed.front());
	return time_hits(function, unprobed, *ring);
}

} // namespace

HitCost measure_hit_cost(SiteSet &set, void (*function)())
{
	// The ring is for one CPU.
	const int cpu = sched_getcpu();
	cpu_set_t allowed, pinned;
	CPU_ZERO(&pinned);
	CPU_SET(cpu, &pinned);
	const bool is_pinned = !sched_getaffinity(0, sizeof(allowed), &allowed) &&
			       !sched_setaffinity(0, sizeof(pinned), &pinned);
	const Result<HitCost> cost = measure_on(cpu, set, function);
	if (is_pinned)
		sched_setaffinity(0, sizeof(allowed), &allowed);
	return cost ? *cost : HitCost();
}

} // namespace nee
