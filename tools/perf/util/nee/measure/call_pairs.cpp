// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/call_pairs.hpp"

#include <algorithm>

namespace nee {

std::optional<uint64_t> CallPairs::add(const CallHit &hit)
{
	if (hit.role.entry)
		enter(hit);
	if (hit.role.loop)
		loop(hit);
	return hit.role.exit ? leave(hit) : std::nullopt;
}

CallPairs::Calls::iterator CallPairs::call_of(const CallHit &hit)
{
	const auto of_function = [&](const Key &key) {
		const auto call = calls_.find(key);
		return call != calls_.end() && call->second.function == hit.function ? call
										     : calls_.end();
	};
	const auto nest = nests_.find(hit.tid);
	if (hit.role.level == StackLevel::Same || nest == nests_.end())
		return of_function({hit.pid, hit.stack_pointer});

	// The exit's stack pointer is not the entry's, so take the nearest open call in that
	// direction. The innermost will not do, since an exception may have left it.
	const std::vector<Key> &keys = nest->second;
	const bool deeper = hit.role.level == StackLevel::Deeper;
	const auto below = std::partition_point(keys.begin(), keys.end(), [&](const Key &key) {
		return key.second + deeper > hit.stack_pointer;
	});
	if (below == (deeper ? keys.begin() : keys.end()))
		return of_function({hit.pid, hit.stack_pointer});
	return of_function(deeper ? below[-1] : *below);
}

void CallPairs::enter(const CallHit &hit)
{
	const Key key{hit.pid, hit.stack_pointer};
	if (const auto earlier = calls_.find(key); earlier != calls_.end()) {
		Call &call = earlier->second;
		if (std::exchange(call.looping, false)) {
			call.function = hit.function;
			return;
		}
		call.passed = true;
		drop(earlier);
	}
	pass(hit.tid, hit.stack_pointer);
	if (std::max(calls_.size(), nested_) >= limit_)
		make_room();
	calls_.insert(
		{key, {hit.function, hit.time, hit.chosen, hit.group, hit.tid, hit.tolls.so_far}});
	nests_[hit.tid].push_back(key);
	nested_++;
}

void CallPairs::loop(const CallHit &hit)
{
	// The rest of a call whose start was not seen must not pass for a whole one.
	auto call = call_of(hit);
	if (call == calls_.end()) {
		CallHit unseen = hit;
		unseen.chosen = false;
		enter(unseen);
		tallies_[hit.group].unmatched++;
		call = calls_.find({hit.pid, hit.stack_pointer});
	}
	call->second.looping = true;
}

std::optional<uint64_t> CallPairs::leave(const CallHit &hit)
{
	const auto found = call_of(hit);
	if (found == calls_.end()) {
		tallies_[hit.group].unmatched++;
		pass(hit.tid, hit.stack_pointer);
		return std::nullopt;
	}
	const auto call = found->second;
	pass(hit.tid, found->first.second);
	calls_.erase(found);
	if (!call.chosen)
		return std::nullopt;
	const ProbeTime probes = hit.tolls.since(call.spent, call.tid == hit.tid);
	const uint64_t duration = hit.time - std::min(call.time + probes.ns, hit.time);
	CallTally &tally = tallies_[call.group];
	tally.taken_off += probes;
	tally.tail_calls += hit.role.tail_call;
	tally.durations.add(duration);
	return duration;
}

// Notes that the thread is now above the calls at or below this stack pointer.
// They stay open: the thread may only have gone to a coroutine's or a signal's stack.
void CallPairs::pass(pid_t tid, uint64_t stack_pointer)
{
	const auto nest = nests_.find(tid);
	if (nest == nests_.end())
		return;
	std::vector<Key> &keys = nest->second;
	for (; !keys.empty() && keys.back().second <= stack_pointer; keys.pop_back(), nested_--) {
		if (const auto call = calls_.find(keys.back()); call != calls_.end())
			call->second.passed = true;
	}
	if (keys.empty())
		nests_.erase(nest);
}

void CallPairs::end_thread(pid_t tid)
{
	pass(tid, UINT64_MAX);
}

CallPairs::Calls::iterator CallPairs::drop(Calls::iterator call)
{
	if (call->second.chosen) {
		CallTally &tally = tallies_[call->second.group];
		(call->second.passed ? tally.abandoned : tally.unfinished)++;
	}
	return calls_.erase(call);
}

void CallPairs::make_room()
{
	nests_.clear();
	nested_ = 0;
	if (calls_.size() <= limit_ / 2)
		return;
	std::vector<uint64_t> times;
	for (const auto &[key, call] : calls_)
		times.push_back(call.time);
	const auto middle = times.begin() + times.size() / 2;
	std::nth_element(times.begin(), middle, times.end());
	for (auto call = calls_.begin(); call != calls_.end();)
		call = call->second.time <= *middle ? drop(call) : std::next(call);
}

void CallPairs::give_up()
{
	while (!calls_.empty())
		drop(calls_.begin());
	nests_.clear();
	nested_ = 0;
}

} // namespace nee
