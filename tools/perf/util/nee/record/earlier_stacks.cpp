// SPDX-License-Identifier: GPL-2.0
#include "nee/record/earlier_stacks.hpp"

#include <algorithm>

namespace nee {
namespace {

constexpr size_t SIGHTINGS = 1 << 18;

uint64_t mix(uint64_t digest, uint64_t value)
{
	constexpr uint64_t GOLDEN_RATIO = 0x9e3779b97f4a7c15;

	digest = (digest ^ value) * GOLDEN_RATIO;
	return digest ^ digest >> 32;
}

} // namespace

std::vector<KnownFrame> KnownFrame::of(const std::vector<Frame> &frames, const StackDump &dump)
{
	std::vector<KnownFrame> known;

	known.reserve(frames.size());
	for (size_t i = 0; i < frames.size(); i++) {
		const uint64_t start = frames[i].sp() - dump.address;
		const uint64_t end = i + 1 < frames.size() ? frames[i + 1].sp() - dump.address : 0;

		known.push_back({frames[i].address(), frames[i].sp()});
		if (start >= end || end > dump.bytes.size())
			continue;
		const uint64_t bytes =
			std::hash<std::string_view>()(dump.bytes.substr(start, end - start));

		known.back().digest = mix(mix(bytes, frames[i].address()), frames[i].sp());
	}
	return known;
}

void EarlierStacks::remember(pid_t tid, const std::vector<KnownFrame> &whole)
{
	uint64_t callers = 0;

	sightings_.resize(SIGHTINGS);
	for (auto frame = whole.rbegin(); frame != whole.rend(); ++frame) {
		if (frame->digest) {
			Sighting &last = sightings_[frame->digest % SIGHTINGS];

			if (last.frame == frame->digest && last.callers != callers)
				ambiguous_.insert(frame->digest);
			last = {frame->digest, callers};
		}
		callers = mix(callers, frame->address);
	}
	threads_[tid] = whole;
}

bool EarlierStacks::complete(pid_t tid, std::vector<KnownFrame> &cut)
{
	std::vector<KnownFrame> &earlier = threads_[tid];
	const auto same_place = [](const KnownFrame &one, const KnownFrame &other) {
		return one.address == other.address && (!one.sp || !other.sp || one.sp == other.sp);
	};
	// Both stacks run towards higher addresses, so one pass over each finds every pair.
	auto old = earlier.begin();

	for (auto frame = cut.begin(); frame != cut.end() && frame->sp; ++frame) {
		while (old != earlier.end() && old->sp < frame->sp)
			++old;
		if (old == earlier.end() || !frame->digest || old->digest != frame->digest ||
		    ambiguous_.count(frame->digest) || earlier.end() - old < cut.end() - frame ||
		    !std::equal(frame, cut.end(), old, same_place))
			continue;
		for (; frame != cut.end(); ++frame, ++old) {
			if (!frame->digest && old->sp)
				*frame = *old;
		}
		cut.insert(cut.end(), old, earlier.end());
		remember(tid, cut);
		return true;
	}
	return false;
}

} // namespace nee
