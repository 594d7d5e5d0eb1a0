// SPDX-License-Identifier: GPL-2.0
/*
 * The log traces the path that failed: source lines ("; text @ file:line"),
 * instructions and states ("12: ..."), then the complaint, then statistics.
 */
#include "nee/bpf/verifier_log.hpp"

#include <algorithm>
#include <vector>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr size_t MAX_REASON_LINES = 3;

bool is_trace(std::string_view line)
{
	const size_t digits = line.find_first_not_of("0123456789");
	return (digits && digits != line.npos && line[digits] == ':') || starts_with(line, "from ");
}

bool is_statistics(std::string_view line)
{
	return starts_with(line, "processed ") || starts_with(line, "verification time ") ||
	       starts_with(line, "stack depth ");
}

} // namespace

Rejection parse_verifier_log(std::string_view log)
{
	std::string_view source;
	std::vector<std::string_view> complaint;
	while (!log.empty()) {
		std::string_view line = trim(take_line(log));
		if (consume(line, ";")) {
			source = line;
			complaint.clear();
		} else if (is_trace(line)) {
			complaint.clear();
		} else if (!line.empty() && !is_statistics(line)) {
			complaint.push_back(line);
		}
	}

	Rejection rejection{};
	complaint.resize(std::min(complaint.size(), MAX_REASON_LINES));
	for (const std::string_view line : complaint)
		rejection.reason.append(rejection.reason.empty() ? "" : "; ").append(line);
	if (const size_t at = source.rfind(" @ "); at != source.npos) {
		rejection.place = source.substr(at + 3);
		source = source.substr(0, at);
	}
	rejection.source = trim(source);
	return rejection;
}

std::string Rejection::text() const
{
	std::string text = reason;
	if (!place.empty() || !source.empty())
		text += ", at " + place + (place.empty() || source.empty() ? "" : ": ") + source;
	return text;
}

} // namespace nee
