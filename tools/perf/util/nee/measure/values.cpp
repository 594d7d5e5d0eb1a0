// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/values.hpp"

#include <charconv>
#include <cmath>
#include <cstring>

#include "nee/base/text.hpp"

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

Value plain_value(const TaggedValue::Decoded &tagged)
{
	return {true, tagged.number, tagged.text};
}

} // namespace

std::string hex_text(uint64_t number)
{
	return "0x" + digits_of(number, 16);
}

bool is_truncated(const ValueType &type, const Value &value)
{
	if (value.tagged)
		return value.tagged->truncated;
	return value.known && type.kind == Kind::String && value.bytes.size() >= type.size;
}

std::string value_text(const Field &field, const Value &value)
{
	if (!value.known)
		return "(" +
		       (field.problem.empty() ? value.why_unknown : printable(field.problem)) + ")";
	if (const auto &tagged = value.tagged)
		return tagged->is_nil ? tagged->text
				      : value_text({{}, tagged->type, {}}, plain_value(*tagged)) +
						(tagged->truncated ? "..." : "");
	switch (field.type.kind) {
	case Kind::Unsigned:
		return digits_of(value.number);
	case Kind::Signed:
		return digits_of(int64_t(value.number));
	case Kind::Bool:
		return value.number ? "true" : "false";
	case Kind::Char:
		return nee::quoted(std::string(1, char(value.number)), '\'');
	case Kind::Float:
		return field.type.size == sizeof(float) ? float_text<float>(value.number)
							: float_text<double>(value.number);
	case Kind::String:
		return quoted(value.bytes, '"') + (is_truncated(field.type, value) ? "..." : "");
	case Kind::Bytes:
		return quoted(value.bytes, '"');
	case Kind::Hex:
		break;
	}
	return hex_text(value.number);
}

void write_value(Json &json, const ValueType &type, const Value &value)
{
	if (!value.known || (value.tagged && value.tagged->is_nil))
		json.value(nullptr);
	else if (value.tagged)
		write_value(json, value.tagged->type, plain_value(*value.tagged));
	else if (type.kind == Kind::String || type.kind == Kind::Bytes)
		json.value(value.bytes);
	else if (type.kind == Kind::Hex)
		json.value(Json::Hex{value.number});
	else if (type.kind == Kind::Unsigned)
		json.value(value.number);
	else if (type.kind == Kind::Signed || type.kind == Kind::Char)
		json.value(int64_t(value.number));
	else if (type.kind == Kind::Bool)
		json.value(value.number != 0);
	else if (const std::string text = value_text({{}, type, {}}, value); isdigit(text.back()))
		json.value(Json::Digits{text});
	else
		json.value(text);
}

} // namespace nee
