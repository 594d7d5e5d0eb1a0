// SPDX-License-Identifier: GPL-2.0
#include "nee/output/values.hpp"

#include <charconv>
#include <cmath>
#include <cstring>

#include "nee/base/text.hpp"
#include "nee/output/json.hpp"

namespace nee {
namespace {

using Kind = ValueType::Kind;

template <typename Number, typename... Base>
std::string digits_of(Number number, Base... base)
{
	char digits[32];
	return {digits, std::to_chars(digits, std::end(digits), number, base...).ptr};
}

// The shortest text that reads back as the same value.
template <typename Float>
std::string float_text(uint64_t bits)
{
	Float number;
	memcpy(&number, &bits, sizeof(number));
	return std::isnan(number) ? "nan" : digits_of(number);
}

std::string quoted(std::string_view bytes, char quote)
{
	std::string text;
	for (const char byte : bytes) {
		if (byte == quote || byte == '\\')
			text += {'\\', byte};
		else if (byte == '\n' || byte == '\t')
			text += byte == '\n' ? "\\n" : "\\t";
		else
			text += byte;
	}
	return quote + printable(text) + quote;
}

} // namespace

std::string hex_text(uint64_t number)
{
	return "0x" + digits_of(number, 16);
}

std::string value_text(const Field &field, const Value &value)
{
	if (!value.known)
		return "(" + (field.problem.empty() ? "fault" : printable(field.problem)) + ")";
	switch (field.type.kind) {
	case Kind::Unsigned:
		return digits_of(value.number);
	case Kind::Signed:
		return digits_of(int64_t(value.number));
	case Kind::Bool:
		return value.number ? "true" : "false";
	case Kind::Char:
		return quoted(std::string(1, char(value.number)), '\'');
	case Kind::Float:
		return field.type.size == sizeof(float) ? float_text<float>(value.number)
							: float_text<double>(value.number);
	case Kind::String:
		return quoted(value.bytes, '"') +
		       (value.bytes.size() < field.type.size ? "" : "...");
	case Kind::Bytes:
		return quoted(value.bytes, '"');
	case Kind::Hex:
		break;
	}
	return hex_text(value.number);
}

std::string value_json(const Field &field, const Value &value)
{
	const auto kind = field.type.kind;
	if (!value.known)
		return "null";
	if (kind == Kind::String || kind == Kind::Bytes)
		return json_string(value.bytes);
	if (kind == Kind::Char)
		return digits_of(int64_t(value.number));
	const std::string text = value_text(field, value);
	const bool is_text = kind == Kind::Hex || (kind == Kind::Float && !isdigit(text.back()));
	return is_text ? '"' + text + '"' : text;
}

} // namespace nee
