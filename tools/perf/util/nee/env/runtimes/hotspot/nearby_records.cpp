// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/nearby_records.hpp"

#include <algorithm>
#include <unordered_set>

#include "nee/arch/x86_64/encoding.hpp"

namespace nee {
namespace {

using Kind = arch::Encoding::Kind;
using Scopes = std::vector<JavaScope>;

constexpr unsigned MAX_STEPS_TO_CALL = 12;
// In place of a record, for a path that has none: it is of an entry, a return, an exception handler
// or a case of a switch. Only the outermost scope is known there.
constexpr uint32_t NO_RECORD = 0;
constexpr uint8_t POLL = 0x85; // the opcode of a safepoint's test

// The end of the call that the code at `offset` runs straight into; or zero.
uint64_t call_soon_after(std::string_view code, uint64_t offset)
{
	for (unsigned steps = 0; steps < MAX_STEPS_TO_CALL && offset < code.size(); steps++) {
		const arch::Encoding instruction = arch::encoding_of(code.substr(offset));

		offset += instruction.size;
		if (instruction.kind != Kind::Plain && instruction.kind != Kind::Nop)
			return instruction.is_call() ? offset : 0;
	}
	return 0;
}

// How many scopes, from the outermost, are of the same calls.
size_t shared_depth(const Scopes &one, const Scopes &other)
{
	size_t depth = 0;

	for (auto mine = one.rbegin(), theirs = other.rbegin();
	     mine != one.rend() && theirs != other.rend() && mine->method == theirs->method;
	     ++mine, ++theirs) {
		depth++;
		if (mine->index != theirs->index)
			break;
	}
	return depth;
}

// In the order of the bytecode, with each inlined method in place of its call.
bool comes_before(const Scopes &one, const Scopes &other)
{
	return std::lexicographical_compare(one.rbegin(), one.rend(), other.rbegin(), other.rend(),
					    [](const JavaScope &mine, const JavaScope &theirs) {
						    return mine.index < theirs.index;
					    });
}

} // namespace

NearbyRecords::NearbyRecords(const CompiledFrames &frames, std::string_view code)
{
	decode(frames, code);
	find_loops();
}

// HotSpot keeps no data among a method's instructions.
void NearbyRecords::decode(const CompiledFrames &frames, std::string_view code)
{
	const auto recorded = [&](uint64_t end) {
		return frames.has_record(frames.body() + end) ? uint32_t(end) : 0;
	};
	std::vector<std::pair<uint64_t, Index>> targets;

	for (uint32_t offset = 0; offset < code.size();) {
		const arch::Encoding encoding = arch::encoding_of(code.substr(offset));
		const uint64_t target = encoding.target(offset);
		Instruction instruction{offset};

		if (encoding.is_call()) {
			instruction.record = recorded(offset + encoding.size);
		} else if (encoding.opcode == POLL && encoding.has_memory) {
			instruction.record = recorded(offset);
			instruction.is_poll = instruction.record;
		} else if (encoding.kind == Kind::Branch) {
			instruction.record = recorded(call_soon_after(code, target));
			instruction.is_check = instruction.record;
		}
		if ((encoding.kind == Kind::Branch || encoding.kind == Kind::Jump) &&
		    target < code.size())
			targets.emplace_back(target, instructions_.size());
		instruction.falls_through = encoding && encoding.falls_through();
		instruction.is_padding = encoding.is_padding();
		instructions_.push_back(instruction);
		offset += encoding ? encoding.size : 1;
	}
	for (const auto &[offset, source] : targets) {
		instructions_[source].target = instruction_holding(offset);
		branches_.emplace_back(instructions_[source].target, source);
	}
	std::sort(branches_.begin(), branches_.end());
}

NearbyRecords::Index NearbyRecords::instruction_holding(uint64_t offset) const
{
	const auto next = std::partition_point(
		instructions_.begin(), instructions_.end(),
		[&](const Instruction &each) { return each.offset <= offset; });

	return next - instructions_.begin() - 1;
}

void NearbyRecords::successors(Index index, std::vector<Index> &found) const
{
	const Instruction &instruction = instructions_[index];

	if (instruction.falls_through && index + 1 < instructions_.size())
		found.push_back(index + 1);
	if (instruction.target != NONE)
		found.push_back(instruction.target);
}

void NearbyRecords::predecessors(Index index, std::vector<Index> &found) const
{
	if (index && instructions_[index - 1].falls_through)
		found.push_back(index - 1);
	for (auto branch = std::lower_bound(branches_.begin(), branches_.end(),
					    std::pair(index, Index(0)));
	     branch != branches_.end() && branch->first == index; ++branch)
		found.push_back(branch->second);
}

// A depth-first search. An edge back to an instruction that it is still below closes a loop, and
// it leaves inner loops' heads first.
void NearbyRecords::find_loops()
{
	struct Visit {
		Index index{};
		bool is_leaving;
	};
	std::vector<Index> order(instructions_.size(), NONE), next;
	std::vector<bool> is_open(instructions_.size());
	std::map<Index, std::vector<Index>> back_edges; // by head
	std::vector<Visit> visits;
	Index entered = 0;

	for (Index root = instructions_.size(); root--;)
		visits.push_back({root, false});
	while (!visits.empty()) {
		const auto visit = visits.back();

		visits.pop_back();
		if (visit.is_leaving) {
			is_open[visit.index] = false;
			if (auto sources = back_edges.extract(visit.index))
				fill_loop(visit.index, std::move(sources.mapped()),
					  [&](Index index) {
						  return order[index] != NONE &&
							 order[index] > order[visit.index];
					  });
		} else if (order[visit.index] == NONE) {
			order[visit.index] = entered++;
			is_open[visit.index] = true;
			visits.push_back({visit.index, true});
			next.clear();
			successors(visit.index, next);
			for (const auto index : next) {
				if (is_open[index])
					back_edges[index].push_back(visit.index);
				else
					visits.push_back({index, false});
			}
		}
	}
	for (const Instruction &instruction : instructions_) {
		if (instruction.is_poll && instruction.loop != NONE)
			loops_[instruction.loop].polls.push_back(instruction.record);
	}
}

// Goes backwards from `pending` to the head, and takes in any inner loops as it meets them.
void NearbyRecords::fill_loop(Index head, std::vector<Index> pending,
			      const std::function<bool(Index)> &may_hold)
{
	std::unordered_set<Index> seen;

	loops_[head] = {};
	instructions_[head].loop = head;
	while (!pending.empty()) {
		const auto index = pending.back();

		pending.pop_back();
		if (!may_hold(index) || !seen.insert(index).second)
			continue;
		if (Index &loop = instructions_[index].loop; loop == NONE)
			loop = head;
		else if (loop != head && loops_[loop].outer == NONE)
			loops_[loop].outer = head;
		predecessors(index, pending);
	}
}

bool NearbyRecords::is_in_loop(Index index, Index head) const
{
	Index loop = instructions_[index].loop;

	while (loop != head && loop != NONE)
		loop = loops_.at(loop).outer;
	return loop == head;
}

// Breadth first, so that the nearest record comes first. It does not leave the loop, if any.
std::vector<uint32_t> NearbyRecords::first_records(Index start, bool forwards, Index loop) const
{
	std::vector<uint32_t> records;
	std::vector<Index> queue{start};
	std::unordered_set<Index> seen;

	for (size_t at = 0; at < queue.size(); at++) {
		const auto index = queue[at];
		const Instruction &instruction = instructions_[index];
		const size_t queued = queue.size();
		// An instruction's own record comes after it.
		const bool is_start = !at && !forwards;

		if (!is_start && (!is_in_loop(index, loop) || !seen.insert(index).second))
			continue;
		if (instruction.record && !is_start) {
			records.push_back(instruction.record);
			continue;
		}
		if (forwards)
			successors(index, queue);
		else
			predecessors(index, queue);
		if ((queue.size() == queued && (forwards || !instruction.is_padding)) ||
		    (!forwards && !index && loop == NONE))
			records.push_back(NO_RECORD);
	}
	return records;
}

std::vector<JavaScope> NearbyRecords::scopes_at(const CompiledFrames &frames,
						uint64_t address) const
{
	const auto index = instruction_holding(address - frames.body());

	if (index == NONE)
		return {};
	const Instruction &instruction = instructions_[index];
	const auto scopes_of = [&](const std::vector<uint32_t> &records) {
		std::vector<Scopes> all;

		for (const uint32_t end : records)
			all.push_back(end == NO_RECORD ? Scopes()
						       : frames.scopes_before(frames.body() + end));
		return all;
	};

	if (instruction.record && !instruction.is_check)
		return scopes_of({instruction.record}).front();
	// A poll is in the method that has the loop. So is all of the loop, wherever it leads.
	Index loop = instruction.loop;

	while (loop != NONE && loops_.at(loop).polls.empty())
		loop = loops_.at(loop).outer;
	std::vector<Scopes> bounds = scopes_of(first_records(index, true, loop));
	std::vector<Scopes> more = scopes_of(first_records(index, false, loop));

	// If the bytecode goes back between two records, some loop has been unrolled or has lost
	// its poll. That can be the loop of any caller, up to the nearest that has one.
	if (!bounds.empty() && !more.empty() &&
	    !comes_before(*std::max_element(more.begin(), more.end(), comes_before),
			  *std::min_element(bounds.begin(), bounds.end(), comes_before))) {
		for (Scopes &poll :
		     scopes_of(loop == NONE ? std::vector{NO_RECORD} : loops_.at(loop).polls))
			more.push_back(std::move(poll));
	}
	bounds.insert(bounds.end(), more.begin(), more.end());
	const auto nearest = std::find_if(bounds.begin(), bounds.end(),
					  [](const Scopes &scopes) { return !scopes.empty(); });

	if (nearest == bounds.end())
		return {};
	size_t depth = nearest->size();

	for (const Scopes &scopes : bounds)
		depth = std::min(depth, std::max<size_t>(shared_depth(*nearest, scopes), 1));
	return {nearest->end() - depth, nearest->end()};
}

} // namespace nee
