// SPDX-License-Identifier: GPL-2.0
#include "nee/record/code_timeline.hpp"

#include <algorithm>

namespace nee {

using Type = CodeRecord::Type;

CodeTimeline::CodeTimeline(const CodeLog &log)
{
	std::unordered_map<pid_t, uint64_t> last_exec;

	for (const CodeRecord &record : log) {
		// Samples go on after the notice of an exit, so that is left to forget().
		if (record.type == Type::Exit || (record.unit && record.unit->source->mapped_file))
			continue;
		if (record.type == Type::Load || record.type == Type::Fork)
			steps_.push_back({record.earliest, &record, true});
		// An exec that was noticed late must not take the new program's code away.
		if (record.type == Type::Load && record.earliest < last_exec[record.pid])
			steps_.push_back({last_exec[record.pid], &record, true});
		if (record.type == Type::Exec)
			last_exec[record.pid] = record.time;
		steps_.push_back({record.time, &record, false});
	}
	std::stable_sort(steps_.begin(), steps_.end(),
			 [](const Step &a, const Step &b) { return a.time < b.time; });
}

void CodeTimeline::advance_to(uint64_t time)
{
	while (next_ < steps_.size() && steps_[next_].time <= time)
		apply(steps_[next_++]);
}

void CodeTimeline::apply(const Step &step)
{
	const CodeRecord &record = *step.record;
	const CodeUnit *unit = record.unit.get();
	AddressMap<Placed> &code = processes_[record.pid];

	switch (record.type) {
	case Type::Load:
		if (!step.early || !code.overlaps(*unit))
			code.assign(*unit, {unit, record.time, &record});
		break;
	case Type::Unload:
		code.erase_if(*unit, [&](const Placed &placed) { return placed.unit == unit; });
		break;
	case Type::Unmap:
		// A function that was found later can have been made before the hole was noticed.
		code.erase_if(*unit, [&](const Placed &placed) {
			return !placed.unit->source->elf && placed.load < &record;
		});
		break;
	case Type::Fork:
		code = processes_[record.parent];
		break;
	case Type::Exec:
	case Type::Exit:
		forget(record.pid);
		break;
	}
}

const CodeTimeline::Placed *CodeTimeline::find(pid_t pid, uint64_t address) const
{
	auto process = processes_.find(pid);
	auto piece = process == processes_.end() ? nullptr : process->second.find(address);

	return piece ? &piece->value : nullptr;
}

} // namespace nee
