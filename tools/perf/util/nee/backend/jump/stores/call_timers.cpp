// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/stores/call_timers.hpp"

#include <algorithm>
#include <cmath>

#include "nee/arch/x86_64/stubs/stub_layout.h"
#include "nee/backend/jump/stub_region.hpp"

namespace nee {
namespace {

// In ticks.
uint64_t middle_of(size_t bucket, uint32_t scale)
{
	const size_t shift = std::max<size_t>(bucket >> BUCKET_BITS, 1) - 1;
	const uint64_t twice = (2 * (bucket - (shift << BUCKET_BITS)) + 1) << shift;
	return (twice << (SCALE_BITS - 1)) / scale;
}

size_t bucket_of(uint64_t ticks, uint32_t scale)
{
	static const Histogram SHAPE(BUCKET_BITS);
	const uint64_t ns = std::min(ticks, UINT64_MAX / scale) * scale >> SCALE_BITS;
	return std::min<size_t>(SHAPE.bucket_of(ns), BUCKET_COUNT - 1);
}

} // namespace

// The timers lie together, since all are read. A page of buckets is touched only once it is used.
uint64_t CallTimers::timer_at(size_t index, uint64_t shard)
{
	return HEADER_BYTES + ((index * shard_count() + shard) << TIMER_SHIFT);
}

uint64_t CallTimers::buckets_at(size_t capacity, size_t index, uint64_t shard)
{
	const uint64_t start = (timer_at(capacity, 0) + PAGE_BYTES - 1) & -PAGE_BYTES;
	return start + (index * shard_count() + shard) * BUCKET_BYTES;
}

Result<std::shared_ptr<CallTimers>> CallTimers::map(const Mapper &mapper, const Owner &owner,
						    size_t capacity, pid_t pid)
{
	auto block = NEE_TRY(SharedBlock::map(mapper, owner.name_for("times"),
					      buckets_at(capacity, capacity, 0)));
	return std::make_shared<CallTimers>(std::move(block), capacity, pid);
}

CallTimers::CallTimers(SharedBlock block, size_t capacity, pid_t pid)
	: HitStore(std::move(block)), capacity_(capacity), pid_(pid)
{
}

CallTimers::Timer CallTimers::add(uint64_t cookie, uint32_t toll_ticks, double ns_per_tick)
{
	const size_t index = functions_.size();
	const auto scale = uint32_t(std::clamp(ns_per_tick * (1 << SCALE_BITS) + 0.5, 1.0, 1e9));
	functions_.push_back({cookie, scale});
	return {block_.address(timer_at(index, 0)), block_.address(buckets_at(capacity_, index, 0)),
		toll_ticks, scale};
}

// Returns how many there were. The shortest, the longest and the sum are known exactly.
uint64_t CallTimers::take_durations(size_t index, uint64_t shard, const Timing &timing,
				    Histogram &into)
{
	const uint64_t timer = timer_at(index, shard),
		       buckets = buckets_at(capacity_, index, shard);
	const uint64_t most_plus_one = block_.take(timer + TIMER_MOST);
	const uint64_t least_complement = block_.take(timer + TIMER_LEAST);
	if (!most_plus_one && !least_complement)
		return 0;
	// A stub may have been between its two updates.
	const uint64_t most = most_plus_one - 1;
	const uint64_t least = least_complement ? std::min(~least_complement, most) : 0;
	const auto nanoseconds = [&](uint64_t ticks, uint64_t calls) {
		const double own = double(ticks) - double(timing.timed_ticks) * double(calls);
		return uint64_t(
			std::clamp(std::round(own * timing.clock.ns_per_tick()), 0.0, 1e18));
	};

	const uint32_t scale = functions_[index].scale;
	std::vector<std::pair<uint64_t, uint64_t>> counts; // by ticks
	uint64_t calls = 0;
	for (size_t bucket = bucket_of(least, scale), end = bucket_of(most, scale); bucket <= end;
	     bucket++) {
		if (const uint64_t count = block_.take(buckets + bucket * sizeof(uint64_t))) {
			counts.emplace_back(std::clamp(middle_of(bucket, scale), least, most),
					    count);
			calls += count;
		}
	}
	if (!calls)
		return 0;
	const auto single_out = [&](size_t position, uint64_t ticks) {
		counts[position].second--;
		counts.emplace_back(ticks, 1);
	};
	const size_t last = counts.size() - 1;
	if (most_plus_one)
		single_out(last, most);
	if (least_complement && counts.front().second)
		single_out(0, least);

	uint64_t sum = nanoseconds(block_.take(timer + TIMER_SUM), calls);
	for (const auto &[ticks, count] : counts) {
		const uint64_t value = nanoseconds(ticks, 1);
		if (count)
			into.add_bucket(into.bucket_of(value), count, std::exchange(sum, 0), value);
	}
	return calls;
}

bool CallTimers::is_running() const
{
	const Result<Process> process = Process::open(pid_);
	return process && !process->gone() && block_.is_in(*process);
}

void CallTimers::take_tallies(SiteTallies &tallies, const TimingSource &source, bool last)
{
	const Timing &timing = source();
	const auto nanoseconds = [&](uint64_t ticks) {
		return uint64_t(std::min(double(ticks) * timing.clock.ns_per_tick(), 1e18));
	};
	const bool running = last && is_running();
	for (size_t index = 0; index < functions_.size(); index++) {
		Function &function = functions_[index];
		const auto tally = [&]() -> SiteTally & {
			SiteTally &own = tallies[function.cookie];
			own.probe_cost_ns = nanoseconds(timing.timed_ticks);
			return own;
		};
		for (uint64_t shard = 0; shard < shard_count(); shard++) {
			const uint64_t timer = timer_at(index, shard);
			if (block_.load(timer + TIMER_MOST) || block_.load(timer + TIMER_LEAST))
				function.open -=
					take_durations(index, shard, timing, tally().durations);
			if (const uint64_t ticks = block_.take(timer + TIMER_NESTED))
				tally().nested_ns += nanoseconds(ticks);
			if (const uint64_t ticks = block_.take(timer + TIMER_UNSURE))
				tally().unsure_ns += nanoseconds(ticks);
			if (const uint64_t count = block_.take(timer + TIMER_TAIL_CALLS))
				tally().tail_calls += count;
			if (const uint64_t count = block_.take(timer + TIMER_UNMATCHED))
				tally().unmatched += count;
			if (const uint64_t count = block_.take(timer + TIMER_ABANDONED)) {
				tally().abandoned += count;
				function.open -= count;
			}
			function.open += block_.take(timer + TIMER_ENTERED);
			found_.missed += block_.take(timer + TIMER_NO_SLOT);
		}
		if (last && int64_t(function.open) > 0)
			(running ? tally().unfinished : tally().abandoned) +=
				std::exchange(function.open, 0);
	}
}

void emit_timing(arch::StubBody &body, const CallEnd &end, const CallTimers::Timer &timer)
{
	const uint32_t search = end.drift > 0 ? CALL_BELOW : end.drift < 0 ? CALL_ABOVE : 0;
	if (end.entry)
		body.enter(timer.address);
	if (end.loop)
		body.loop(timer.address, search, timer.toll_ticks);
	if (end.exit)
		body.leave(timer.address, timer.buckets, search | (end.tail_call ? CALL_TAIL : 0),
			   timer.toll_ticks, timer.scale);
}

} // namespace nee
