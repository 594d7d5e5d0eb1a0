// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/code_log.hpp"

#include <algorithm>
#include <map>

namespace nee {

void forget_before(CodeLog &log, uint64_t time)
{
	using Type = CodeRecord::Type;
	const auto recent = std::find_if(log.begin(), log.end(), [time](const CodeRecord &record) {
		return record.time >= time;
	});
	std::map<pid_t, std::map<const CodeUnit *, const CodeRecord *>> held;
	std::vector<std::pair<const CodeRecord *, pid_t>> loads;
	CodeLog kept;

	for (auto record = log.begin(); record != recent; ++record) {
		if (record->type == Type::Load)
			held[record->pid][record->unit.get()] = &*record;
		else if (record->type == Type::Unload)
			held[record->pid].erase(record->unit.get());
		else if (record->type == Type::Fork)
			held[record->pid] = held[record->parent];
		else
			held.erase(record->pid);
	}
	for (const auto &[pid, units] : held) {
		for (const auto &[unit, load] : units)
			loads.emplace_back(load, pid);
	}
	std::sort(loads.begin(), loads.end());
	for (const auto &[load, pid] : loads)
		kept.emplace_back(*load).pid = pid;
	kept.insert(kept.end(), recent, log.end());
	log = std::move(kept);
}

} // namespace nee
