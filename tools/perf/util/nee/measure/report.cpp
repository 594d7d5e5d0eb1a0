// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/report.hpp"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <tuple>

#include "nee/base/text.hpp"

namespace nee {

// Welford's method.
void Average::add(double value)
{
	const double step = value - mean_;
	mean_ += step / double(++count_);
	squares_ += step * (value - mean_);
}

double Average::standard_error() const
{
	return count_ < 2 ? 0 : std::sqrt(squares_ / double(count_ - 1) / double(count_));
}

double Average::relative_error() const
{
	return mean_ > 0 ? 100 * standard_error() / mean_ : 0;
}

CountRow::CountRow(std::string name, uint64_t count, uint64_t span_ns)
	: event(std::move(name)), value(double(count)), enabled(double(span_ns)), running(enabled)
{
}

void CountRow::mark_inexact(const std::string &cause)
{
	const std::string earlier = inexact.value_or("");
	inexact = earlier + (earlier.empty() || cause.empty() ? "" : "; ") + cause;
}

void CountRow::mark_inexact(uint64_t count, const char *noun, const char *fate)
{
	if (count)
		mark_inexact(format("%" PRIu64 " %s%s %s", count, noun,
				    count == 1 ? " was" : "s were", fate));
}

bool CountRow::is_by_function() const
{
	return group && std::any_of(group->key.begin(), group->key.end(),
				    [](const KeyValue &part) { return part.is_function; });
}

KeyValue function_key(std::string typed, std::string function)
{
	return {std::move(typed),
		{ValueType::Kind::String, UINT32_MAX, {}},
		true,
		0,
		std::move(function),
		true};
}

// Rows are large, so their ranks are sorted and each is moved once.
void sort_rows(EventRows &rows)
{
	std::vector<std::tuple<Group::Kind, double, double, size_t>> ranks;
	for (const CountRow &row : rows)
		ranks.emplace_back(row.group ? row.group->kind : Group::Kind::Key,
				   row.is_by_function() ? -row.total_ns() : 0, -row.value.mean(),
				   ranks.size());
	std::sort(ranks.begin(), ranks.end());
	EventRows sorted;
	sorted.reserve(rows.size());
	for (const auto &rank : ranks)
		sorted.push_back(std::move(rows[std::get<size_t>(rank)]));
	rows = std::move(sorted);
}

} // namespace nee
