// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/code_log.hpp"

#include <algorithm>
#include <map>

namespace nee {
namespace {

// The Load of each unit that a process holds, by address.
using Held = std::map<std::pair<uint64_t, const CodeUnit *>, const CodeRecord *>;

Held::key_type key_of(const CodeRecord &record)
{
	return {record.unit->start, record.unit.get()};
}

void unmap(Held &held, const Range &hole)
{
	for (auto next = held.lower_bound({hole.start, nullptr});
	     next != held.end() && next->first.first < hole.end;)
		next = next->second->unit->source->elf ? std::next(next) : held.erase(next);
}

} // namespace

void forget_before(CodeLog &log, uint64_t time)
{
	using Type = CodeRecord::Type;
	const auto recent = std::find_if(log.begin(), log.end(), [time](const CodeRecord &record) {
		return record.time >= time;
	});
	std::map<pid_t, Held> held;
	std::vector<std::pair<const CodeRecord *, pid_t>> loads;
	CodeLog kept;

	for (auto record = log.begin(); record != recent; ++record) {
		if (record->type == Type::Load)
			held[record->pid][key_of(*record)] = &*record;
		else if (record->type == Type::Unload)
			held[record->pid].erase(key_of(*record));
		else if (record->type == Type::Unmap)
			unmap(held[record->pid], *record->unit);
		else if (record->type == Type::Fork)
			held[record->pid] = held[record->parent];
		else
			held.erase(record->pid);
	}
	for (const auto &[pid, units] : held) {
		for (const auto &[key, load] : units)
			loads.emplace_back(load, pid);
	}
	std::sort(loads.begin(), loads.end());
	for (const auto &[load, pid] : loads)
		kept.emplace_back(*load).pid = pid;
	kept.insert(kept.end(), recent, log.end());
	log = std::move(kept);
}

} // namespace nee
