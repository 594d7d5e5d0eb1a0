// SPDX-License-Identifier: GPL-2.0
#include "nee/record/profile/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "nee/base/text.hpp"
#include "nee/record/profile/numbering.hpp"

namespace nee {
namespace {

class FunctionTable {
public:
	void add(const Profile &profile, const ProfileEvent &event, uint64_t Change::*side)
	{
		std::vector<uint32_t> row_of_frame;

		for (const ProfileFrame &frame : profile.frames)
			row_of_frame.push_back(keys_.of(key_of(profile, frame)));
		rows_.resize(keys_.keys().size());
		for (const auto &[where, weight] : event.weights) {
			const uint32_t leaf = profile.stacks[where.second].frame;

			rows_[row_of_frame[leaf]].self.*side += weight.period;
			for (uint32_t at = where.second; at != NO_CALLER;
			     at = profile.stacks[at].caller) {
				const uint32_t frame = profile.stacks[at].frame;
				Row &row = rows_[row_of_frame[frame]];

				row.was_compiled |= profile.frames[frame].kind == CodeKind::Jit;
				// A recursive function counts once in a stack.
				if (std::exchange(row.last_stack, &weight) != &weight)
					row.with_callees.*side += weight.period;
			}
		}
	}

	std::vector<FunctionChange> changes(double scale) const
	{
		const auto scaled = [scale](const Change &change) {
			return Change{uint64_t(std::llround(double(change.before) * scale)),
				      change.after};
		};
		std::vector<FunctionChange> changes;

		for (size_t i = 0; i < rows_.size(); i++) {
			const auto &[name, source, kind] = keys_.keys()[i];
			const Row &row = rows_[i];
			const bool interpreted = kind == CodeKind::Jit && !row.was_compiled;

			if (row.last_stack)
				changes.push_back({name, source,
						   interpreted ? CodeKind::Interpreted : kind,
						   scaled(row.self), scaled(row.with_callees)});
		}
		std::stable_sort(changes.begin(), changes.end(), [](const auto &a, const auto &b) {
			return a.self.difference() > b.self.difference();
		});
		return changes;
	}

private:
	struct Row {
		Change self = {};
		Change with_callees = {};
		bool was_compiled = false;
		const Weight *last_stack = nullptr;
	};

	Numbering<FunctionKey> keys_;
	std::vector<Row> rows_;
};

} // namespace

FunctionKey key_of(const Profile &profile, const ProfileFrame &frame)
{
	const ProfileFunction &function = profile.functions[frame.function];

	return {function.name, std::string(function.anonymous ? "" : base_name(function.file)),
		frame.kind == CodeKind::Interpreted ? CodeKind::Jit : frame.kind};
}

std::vector<EventChange> compare(const Profile &before, const Profile &after, bool normalize)
{
	std::vector<EventChange> events;

	for (const ProfileEvent &later : after.events) {
		const auto earlier = std::find_if(
			before.events.begin(), before.events.end(),
			[&](const ProfileEvent &event) { return event.name == later.name; });
		FunctionTable table;

		if (earlier == before.events.end())
			continue;
		const double scale =
			normalize ? double(later.total.period) / double(earlier->total.period) : 1;

		table.add(before, *earlier, &Change::before);
		table.add(after, later, &Change::after);
		events.push_back({&*earlier, &later, scale, table.changes(scale)});
	}
	return events;
}

} // namespace nee
