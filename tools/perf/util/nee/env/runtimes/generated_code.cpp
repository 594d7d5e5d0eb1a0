// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/generated_code.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/image/function_copy.hpp"

namespace nee {
namespace {

constexpr uint64_t bucket_of(uint64_t address)
{
	return address & -(4 * PAGE_BYTES);
}

template <typename Bucket>
auto position_in(Bucket &bucket, uint64_t address)
{
	return std::partition_point(bucket.begin(), bucket.end(), [&](const CodeRef &function) {
		return function->start < address;
	});
}

} // namespace

bool GeneratedCode::add(const CodeRef &function, Findings &findings)
{
	if (count_ >= MAX_FUNCTIONS || findings.changes.size() >= 2 * MAX_FUNCTIONS) {
		if (!std::exchange(overflowed_, true))
			findings.warnings.push_back(
				format("%s lists more than %zu functions; the rest are ignored",
				       function->source->path.c_str(), MAX_FUNCTIONS));
		return false;
	}
	const CodeUnit *before = last_before(function->start);
	drop({before && before->overlaps(*function) ? before->start : function->start,
	      function->end},
	     findings);
	Bucket &bucket = buckets_[bucket_of(function->start)];
	bucket.insert(position_in(bucket, function->start), function);
	count_++;
	findings.changes.push_back({true, function});
	grown_ = true;
	return true;
}

CodeRef GeneratedCode::add_listed(const Process &process, CodeUnit function, Findings &findings)
{
	const Runtime &runtime = runtime_of(function);
	runtime.review(process, function, history_);
	const CodeRef &last = history_.last;
	if (runtime.overwrites_last_jump() && last && last->start < function.start &&
	    function.start < last->end && at(last->start) == last) {
		auto shorter = std::make_shared<CodeUnit>(*last);
		shorter->end = function.start;
		shorter->held = function.held;
		add(shorter, findings);
	}
	history_.last = std::make_shared<CodeUnit>(std::move(function));
	add(history_.last, findings);
	return history_.last;
}

void GeneratedCode::remove(const CodeRef &function, Findings &findings)
{
	if (first_from(function->start) == function.get())
		drop({function->start, function->start + 1}, findings);
}

const CodeUnit *GeneratedCode::first_from(uint64_t address) const
{
	for (auto next = buckets_.lower_bound(bucket_of(address)); next != buckets_.end(); ++next) {
		if (const auto found = position_in(next->second, address);
		    found != next->second.end())
			return found->get();
	}
	return nullptr;
}

const CodeUnit *GeneratedCode::last_before(uint64_t address) const
{
	for (auto next = buckets_.upper_bound(address); next != buckets_.begin();) {
		const Bucket &bucket = (--next)->second;
		if (const auto found = position_in(bucket, address); found != bucket.begin())
			return std::prev(found)->get();
	}
	return nullptr;
}

void GeneratedCode::drop(const Range &starts, Findings &findings)
{
	auto next = buckets_.lower_bound(bucket_of(starts.start));
	while (next != buckets_.end() && next->first < starts.end) {
		Bucket &bucket = next->second;
		const auto first = position_in(bucket, starts.start);
		const auto last = position_in(bucket, starts.end);
		for (auto function = first; function != last; ++function)
			findings.changes.push_back({false, *function});
		count_ -= last - first;
		bucket.erase(first, last);
		next = bucket.empty() ? buckets_.erase(next) : std::next(next);
	}
}

std::vector<Range> GeneratedCode::holes_with_code(const Process &process) const
{
	std::vector<Range> holes;
	uint64_t start = 0;
	const auto end_hole = [&](uint64_t end) {
		const CodeUnit *next = start < end ? first_from(start) : nullptr;
		if (next && next->start < end)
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
	if (!count_ || (!grown_ && mappings_version_ == process.mappings_version()))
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
		drop(hole, findings);
}

CodeRef GeneratedCode::at(uint64_t address) const
{
	const auto bucket = buckets_.find(bucket_of(address));
	if (bucket == buckets_.end())
		return nullptr;
	const auto found = position_in(bucket->second, address);
	return found != bucket->second.end() && (*found)->start == address ? *found : nullptr;
}

void GeneratedCode::for_each(const Environment::Visitor &visit) const
{
	for (const auto &[address, bucket] : buckets_)
		std::for_each(bucket.begin(), bucket.end(), std::cref(visit));
}

void copy_function(const Process &process, const CodeUnit &unit)
{
	constexpr uint64_t MAX_FUNCTION_BYTES = 4 << 20;
	const Mapping *mapping = process.mapping_at(unit.start);
	if (unit.source->elf || unit.copy || !mapping || !mapping->executable ||
	    unit.size() > MAX_FUNCTION_BYTES || !FunctionCopy::has_room(unit.size()))
		return;
	if (std::string code = process.read(unit); code.size() == unit.size())
		unit.copy = FunctionCopy::keep({std::move(code)});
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
