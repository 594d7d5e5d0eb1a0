// SPDX-License-Identifier: GPL-2.0
#include "nee/env/generated_code.h"

#include "nee/text.h"

namespace nee {

bool GeneratedCode::add(const CodeRef &function, Findings &findings)
{
	if (functions_.size() >= MAX_FUNCTIONS || findings.changes.size() >= 2 * MAX_FUNCTIONS) {
		if (!std::exchange(overflowed_, true))
			findings.warnings.push_back(
				format("%s lists more than %zu functions; the rest are ignored",
				       function->source->path.c_str(), MAX_FUNCTIONS));
		return false;
	}
	auto next = functions_.lower_bound(function->start);
	if (next != functions_.begin() && std::prev(next)->second->overlaps(*function))
		--next;
	functions_.emplace_hint(drop(next, function->end, findings), function->start, function);
	findings.changes.push_back({true, function});
	grown_ = true;
	return true;
}

void GeneratedCode::remove(const CodeRef &function, Findings &findings)
{
	const auto found = functions_.find(function->start);
	if (found != functions_.end() && found->second == function)
		drop(found, function->start + 1, findings);
}

// Drops the functions from `next` on that start below `end`.
GeneratedCode::Functions::iterator GeneratedCode::drop(Functions::iterator next, uint64_t end,
						       Findings &findings)
{
	while (next != functions_.end() && next->first < end) {
		findings.changes.push_back({false, next->second});
		next = functions_.erase(next);
	}
	return next;
}

std::vector<Range> GeneratedCode::holes_with_code(const Process &process) const
{
	std::vector<Range> holes;
	uint64_t start = 0;
	const auto end_hole = [&](uint64_t end) {
		const auto next = start < end ? functions_.lower_bound(start) : functions_.end();
		if (next != functions_.end() && next->first < end)
			holes.push_back({start, end});
	};
	for (const Mapping &mapping : process.mappings()) {
		end_hole(mapping.start);
		start = mapping.end;
	}
	end_hole(UINT64_MAX);
	return holes;
}

void GeneratedCode::drop_unmapped(Process &process, Findings &findings)
{
	if (functions_.empty() || (!grown_ && mappings_version_ == process.mappings_version()))
		return;
	std::vector<Range> holes = holes_with_code(process);
	if (std::exchange(grown_, false) && !holes.empty()) {
		process.reload_mappings();
		holes = holes_with_code(process);
	}
	mappings_version_ = process.mappings_version();
	if (process.gone())
		return;
	for (const Range &hole : holes)
		drop(functions_.lower_bound(hole.start), hole.end, findings);
}

CodeRef GeneratedCode::at(uint64_t address) const
{
	const auto found = functions_.find(address);
	return found == functions_.end() ? nullptr : found->second;
}

void GeneratedCode::for_each(const Environment::Visitor &visit) const
{
	for (const auto &[address, function] : functions_)
		visit(function);
}

bool is_same_code(std::string_view before, std::string_view now)
{
	if (before.size() != now.size() || before.substr(0, 1) != now.substr(0, 1))
		return false;
	size_t changed = 0;
	for (size_t at = 0; at < now.size(); at++)
		changed += before[at] != now[at];
	return changed <= (now.size() + 1) / 2;
}

bool looks_freed(const Process &process, std::string_view bytes)
{

	const auto word = value_in<uint64_t>(bytes);
	const Mapping *target = word ? process.mapping_at(*word) : nullptr;
	return word == 0U || (target && !target->inode);
}

} // namespace nee
