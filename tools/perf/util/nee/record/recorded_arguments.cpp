// SPDX-License-Identifier: GPL-2.0
#include "nee/record/recorded_arguments.hpp"

#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/output/json.hpp"
#include "nee/output/values.hpp"

namespace nee {
namespace {

// A record has 64 KiB. This leaves room for a callchain, and for any hit's escaped strings.
constexpr size_t MAX_TEXT_BYTES = 56 << 10;

} // namespace

void RecordedArguments::append_members()
{
	const std::vector<Field> &fields = decoded_.layout->fields;

	for (size_t index = 0; index < fields.size(); index++) {
		const size_t before = text_.size();

		text_.append(index ? ", " : "").append(json_string(fields[index].name));
		text_.append(": ").append(value_json(fields[index], decoded_.values[index]));
		if (text_.size() > MAX_TEXT_BYTES) {
			text_.resize(before);
			cut_short_++;
			return;
		}
	}
}

std::string_view RecordedArguments::convert(const HitLayouts &layouts, std::string_view hit)
{
	text_ = "{";
	if (decode_hit(layouts, hit, decoded_))
		append_members();
	else
		malformed_++;
	text_ += '}';
	// Together with its 32-bit length, raw data fills whole words.
	while ((sizeof(uint32_t) + text_.size()) % sizeof(uint64_t))
		text_ += ' ';
	return text_;
}

std::vector<std::string> RecordedArguments::warnings() const
{
	std::vector<std::string> lines;

	if (malformed_)
		lines.push_back(format("the arguments of %" PRIu64 " samples could not be decoded",
				       malformed_));
	if (cut_short_)
		lines.push_back(format("%" PRIu64 " samples had room for only their first "
				       "arguments; choose some with --fetch",
				       cut_short_));
	return lines;
}

} // namespace nee
