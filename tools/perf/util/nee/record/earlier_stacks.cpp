// SPDX-License-Identifier: GPL-2.0
#include "nee/record/earlier_stacks.hpp"

#include <algorithm>

namespace nee {

std::vector<KnownFrame> KnownFrame::of(const std::vector<Frame> &frames, const StackDump &dump)
{
	std::vector<KnownFrame> known;

	known.reserve(frames.size());
	for (size_t i = 0; i < frames.size(); i++) {
		const uint64_t start = frames[i].sp() - dump.address;
		const uint64_t end = i + 1 < frames.size() ? frames[i + 1].sp() - dump.address : 0;

		known.push_back({frames[i].address(), frames[i].sp()});
		if (start < end && end <= dump.bytes.size())
			known.back().digest = std::hash<std::string_view>()(
				dump.bytes.substr(start, end - start));
	}
	return known;
}

void EarlierStacks::remember(pid_t tid, const std::vector<KnownFrame> &whole)
{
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
		if (old == earlier.end() || !frame->digest || old->sp != frame->sp ||
		    old->digest != frame->digest || earlier.end() - old < cut.end() - frame ||
		    !std::equal(frame, cut.end(), old, same_place))
			continue;
		for (; frame != cut.end(); ++frame, ++old) {
			if (!frame->digest)
				*frame = old->sp ? *old : *frame;
		}
		cut.insert(cut.end(), old, earlier.end());
		earlier = cut;
		return true;
	}
	return false;
}

} // namespace nee
