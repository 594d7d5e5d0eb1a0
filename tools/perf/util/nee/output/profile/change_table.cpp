// SPDX-License-Identifier: GPL-2.0
#include "nee/output/profile/change_table.hpp"

#include <cinttypes>

#include "nee/base/json.hpp"
#include "nee/base/text.hpp"
#include "nee/output/profile/labels.hpp"

namespace nee {
namespace {

#define ROW_FORMAT "%12s %12s %12s %13s  %-11s  %s\n"

std::string row_of(const ProfileEvent &event, const FunctionChange &function)
{
	const std::string name = bare_name(function.name) +
				 (function.source.empty() ? "" : " (" + function.source + ")");

	return format(ROW_FORMAT, difference_text(event, function.self.difference()).c_str(),
		      amount_text(event, function.self.before).c_str(),
		      amount_text(event, function.self.after).c_str(),
		      difference_text(event, function.with_callees.difference()).c_str(),
		      name_of(function.kind), printable(name).c_str());
}

// From the largest change, for as long as changes have that sign.
template <typename Iterator>
std::string section_of(const ProfileEvent &event, Iterator next, const Iterator &end, int sign,
		       size_t most)
{
	std::string text;
	size_t count = 0;

	for (; next != end && next->self.difference() * sign > 0; ++next) {
		if (count++ < most)
			text += row_of(event, *next);
	}
	if (!count)
		return {};
	if (count > most)
		text += format("%12s  and %zu more\n", "", count - most);
	return format("\n" ROW_FORMAT, sign > 0 ? "grew" : "shrank", "before", "after",
		      "with callees", "code", "function") +
	       text;
}

} // namespace

std::string changes_as_text(const EventChange &event, size_t most)
{
	const ProfileEvent &later = *event.after;
	const Weight &before = event.before->total, &after = later.total;
	const std::vector<FunctionChange> &rows = event.functions;
	std::string text = format(
		"%s: %s before (%" PRIu64 " samples), %s after (%" PRIu64 " samples), %+.1f%%\n",
		printable(later.name).c_str(), amount_text(later, before.period).c_str(),
		before.samples, amount_text(later, after.period).c_str(), after.samples,
		100.0 * double(after.period) / double(before.period) - 100);

	if (event.scale != 1)
		text += format("Figures before are multiplied by %.3f.\n", event.scale);
	return text + section_of(later, rows.begin(), rows.end(), 1, most) +
	       section_of(later, rows.rbegin(), rows.rend(), -1, most);
}

std::string changes_as_json(const EventChange &event)
{
	std::string lines;

	for (const FunctionChange &function : event.functions) {
		Json json(lines);

		json.begin_object().member("event", event.after->name);
		json.member("unit", event.after->is_clock ? "ns" : "count");
		json.member("function", function.name);
		json.member("file", Json::OrNull{function.source});
		json.member("code", name_of(function.kind));
		json.member("before", function.self.before).member("after", function.self.after);
		json.member("before_with_callees", function.with_callees.before);
		json.member("after_with_callees", function.with_callees.after).end_object();
		lines += '\n';
	}
	return lines;
}

} // namespace nee
