// SPDX-License-Identifier: GPL-2.0
#include "nee/base/json.hpp"

#include <cmath>

#include "nee/base/text.hpp"

namespace nee {
namespace {

// How many bytes at the start of the text need no escape and no check of their encoding.
size_t plain_prefix(std::string_view text)
{
	const char *start = text.data(), *end = start + text.size(), *at = start;
	while (at < end && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
		at++;
	return at - start;
}

// Appends the first character of the text, and returns how many bytes it had.
size_t append_character(std::string &out, std::string_view text)
{
	const uint8_t lead = text.front();
	const size_t length = utf8_length(text);
	if (!length)
		out += "\\ufffd";
	else if (lead < ' ' || lead == 0x7f)
		out += format("\\u%04x", lead);
	else if (lead == 0xc2 && uint8_t(text[1]) < 0xa0) // C1 controls, which terminals obey
		out += format("\\u%04x", uint8_t(text[1]));
	else if (lead == '"' || lead == '\\')
		out += {'\\', char(lead)};
	else
		out += text.substr(0, length);
	return length ? length : 1;
}

} // namespace

Json &Json::token(std::string_view text)
{
	if (after_value_)
		out_.append(", ", 2);
	out_.append(text.data(), text.size());
	after_value_ = true;
	return *this;
}

Json &Json::begin(char bracket)
{
	token({&bracket, 1});
	after_value_ = false;
	return *this;
}

Json &Json::end(char bracket)
{
	out_ += bracket;
	after_value_ = true;
	return *this;
}

Json &Json::key(std::string_view name)
{
	value(name);
	out_ += colon_ == Colon::Spaced ? " : " : ": ";
	after_value_ = false;
	return *this;
}

Json &Json::value(std::string_view text)
{
	token("\"");
	while (!text.empty()) {
		const size_t plain = plain_prefix(text);
		out_.append(text.data(), plain);
		text.remove_prefix(plain ? plain : append_character(out_, text));
	}
	out_ += '"';
	return *this;
}

Json &Json::value(Hex hex)
{
	char digits[24] = "\"0x";
	char *end = std::to_chars(digits + 3, std::end(digits) - 1, hex.number, 16).ptr;
	*end++ = '"';
	return token({digits, size_t(end - digits)});
}

Json &Json::value(Fixed fixed)
{
	return std::isfinite(fixed.number) ? token(format("%.*f", fixed.decimals, fixed.number))
					   : value(nullptr);
}

} // namespace nee
