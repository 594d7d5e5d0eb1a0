// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/report.hpp"

#include <algorithm>
#include <cinttypes>
#include <cmath>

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

void sort_rows(EventRows &rows)
{
	const auto rank = [](const CountRow &row) {
		return std::pair(row.group ? row.group->kind : Group::Kind::Key, -row.value.mean());
	};
	std::stable_sort(rows.begin(), rows.end(),
			 [&](const CountRow &a, const CountRow &b) { return rank(a) < rank(b); });
}

} // namespace nee
