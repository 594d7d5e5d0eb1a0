// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/stores/own_cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/stubs/stub_cpu.hpp"
#include "nee/arch/x86_64/stubs/stub_layout.h"
#include "nee/backend/jump/c_library.hpp"
#include "nee/backend/jump/scratch.hpp"
#include "nee/backend/jump/stores/call_timers.hpp"
#include "nee/backend/jump/stores/hit_ring.hpp"
#include "nee/backend/jump/stub_region.hpp"

namespace nee {
namespace {

constexpr size_t BATCHES = 15, CALLS = 64;
constexpr double MOST_TOLL_TICKS = UINT32_MAX >> CALL_FLAG_BITS;

// The median of the batches, so that being preempted does not count.
double typical(const std::function<double()> &mean_of_batch)
{
	std::array<double, BATCHES> means;
	std::generate(means.begin(), means.end(), mean_of_batch);
	std::sort(means.begin(), means.end());
	return means[BATCHES / 2];
}

void call_often(uint64_t function)
{
	for (size_t call = 0; call < CALLS; call++)
		reinterpret_cast<void (*)()>(function)();
}

Status measure(TscClock &clock, Timing &timing)
{
	const HitStore::TimingSource so_far = [&]() -> const Timing & { return timing; };
	OwnMemory memory;
	const auto mapper = memory.mapper();
	const auto owner = Owner::this_process();
	auto region = NEE_TRY(StubRegion::map(
		mapper, owner, {PAGE_BYTES, PAGE_BYTES + StubRegion::size_for(0, 0)}));
	const auto scratch = NEE_TRY(Scratch::map(mapper, owner));
	const auto timers = NEE_TRY(CallTimers::map(mapper, owner, 1, 0));
	const auto ring = NEE_TRY(HitRing::map(mapper, owner, 1));
	const Expression key = {{LWFP_OP_REG, 0, arch::STACK_POINTER}, {LWFP_OP_EMIT, 0, 0}};
	region.set_tid_offset(own_tid_offset());

	// Between the two bodies, a real call jumps back to its function and out again.
	const auto function_of = [&](const std::function<void(arch::StubBody &, bool)> &action) {
		arch::StubSite site;
		site.routines = region.routines();
		scratch.describe(site);
		const uint64_t start = region.next();
		arch::Emitter code(start);
		for (const bool entry : {true, false}) {
			arch::StubBody body(code, site, key);
			action(body, entry);
			body.finish();
			code.jump(code.here() + JUMP_BYTES);
			code.jump(code.here() + JUMP_BYTES);
		}
		code.leave_function();
		region.add(code.finish(), {}, {});
		return start;
	};

	const CallTimers::Timer timer = timers->add(0);
	const uint64_t timed = function_of([&](arch::StubBody &body, bool entry) {
		emit_timing(body, {0, entry, !entry}, timer);
	});
	if (arch::stubs_can_read_segments()) {
		const double timed_ns = typical([&] {
			SiteTallies tallies;
			call_often(timed);
			timers->take_tallies(tallies, so_far, false);
			return double(tallies[0].durations.percentile(50));
		});
		const double toll = typical([&] {
			const uint64_t start = arch::read_tsc();
			call_often(timed);
			return double(arch::read_tsc() - start) / CALLS;
		});
		timing.timed_ticks = std::llround(timed_ns / clock.ns_per_tick());
		timing.toll_ticks = std::lround(std::min(toll, MOST_TOLL_TICKS));
	}

	const uint32_t number = ring->add_site(0, 0, arch::HitShape(key));
	const uint64_t streamed =
		function_of([&](arch::StubBody &body, bool) { ring->emit(body, number); });
	const double streamed_ns = typical([&] {
		std::vector<uint64_t> times;
		call_often(streamed);
		clock.observe();
		ring->drain([&](const DirectHit &hit) { times.push_back(hit.time); }, so_far);
		std::sort(times.begin(), times.end());
		// The first touch of a page is not typical either.
		std::vector<uint64_t> durations;
		for (size_t at = 0; at + 1 < times.size(); at += 2)
			durations.push_back(times[at + 1] - times[at]);
		std::sort(durations.begin(), durations.end());
		durations.resize(durations.size() * 7 / 8);
		return std::accumulate(durations.begin(), durations.end(), 0.0) /
		       double(std::max<size_t>(durations.size(), 1));
	});
	timing.streamed_ns = std::llround(streamed_ns);
	return {};
}

} // namespace

Timing measure_timing(TscClock &clock)
{
	Timing timing{clock, 0, 0};
	clock.observe();
	(void)measure(clock, timing);
	return timing;
}

} // namespace nee
