// SPDX-License-Identifier: GPL-2.0
#include "nee/record/recorded_arguments.hpp"

#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/measure/values.hpp"

namespace nee {
namespace {

// A record has 64 KiB. This leaves room for a callchain, and for any hit's escaped strings.
constexpr size_t MAX_TEXT_BYTES = 56 << 10;

} // namespace

void RecordedArguments::write_members(Json &json)
{
	const std::vector<Field> &fields = decoded_.layout->fields;
	std::vector<std::string_view> truncated;

	for (size_t index = 0; index < fields.size(); index++) {
		const Field &field = fields[index];
		std::string member;
		Json trial(member);

		write_value(trial, field.type, decoded_.values[index]);
		if (text_.size() + member.size() + field.name.size() > MAX_TEXT_BYTES) {
			cut_short_++;
			break;
		}
		json.member(field.name, Json::Digits{member});
		if (is_truncated(field.type, decoded_.values[index]))
			truncated.push_back(field.name);
	}
	if (!truncated.empty())
		json.key("$truncated").array(truncated);
}

std::string_view RecordedArguments::convert(const HitLayouts &layouts, std::string_view hit)
{
	Json json(text_);

	text_.clear();
	json.begin_object();
	if (decode_hit(layouts, hit, decoded_))
		write_members(json);
	else
		malformed_++;
	json.end_object();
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
