// SPDX-License-Identifier: GPL-2.0
#include "nee/base/text.hpp"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace nee {
namespace {

constexpr std::string_view BLANKS = " \t\r\n";

std::optional<uint64_t> parse_digits(std::string_view text, int base)
{
	uint64_t value;
	const char *end = text.data() + text.size();
	const auto [stop, error] = std::from_chars(text.data(), end, value, base);
	if (error != std::errc() || stop != end)
		return std::nullopt;
	return value;
}

bool consume_hex_prefix(std::string_view &text)
{
	return consume(text, "0x") || consume(text, "0X");
}

} // namespace

std::string vformat(const char *format, va_list arguments)
{
	char *bytes;
	if (vasprintf(&bytes, format, arguments) < 0)
		abort();
	std::string text = bytes;
	free(bytes);
	return text;
}

std::string format(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	std::string text = vformat(format, arguments);
	va_end(arguments);
	return text;
}

bool starts_with(std::string_view text, std::string_view prefix)
{
	return text.substr(0, prefix.size()) == prefix;
}

bool ends_with(std::string_view text, std::string_view suffix)
{
	return text.size() >= suffix.size() && text.substr(text.size() - suffix.size()) == suffix;
}

bool contains(std::string_view text, std::string_view part)
{
	return text.find(part) != std::string_view::npos;
}

bool consume(std::string_view &text, std::string_view prefix)
{
	if (!starts_with(text, prefix))
		return false;
	text.remove_prefix(prefix.size());
	return true;
}

std::string_view trim(std::string_view text)
{
	text.remove_prefix(std::min(text.find_first_not_of(BLANKS), text.size()));
	return text.substr(0, text.find_last_not_of(BLANKS) + 1);
}

std::string_view take_word(std::string_view &text)
{
	text = trim(text);
	const std::string_view word = text.substr(0, text.find_first_of(BLANKS));
	text.remove_prefix(word.size());
	return word;
}

std::string_view take_line(std::string_view &text)
{
	const std::string_view line = text.substr(0, text.find('\n'));
	text.remove_prefix(std::min(line.size() + 1, text.size()));
	return line;
}

std::string_view take_saved_line(std::string_view &text)
{
	const auto ends_line = [](char letter) { return letter == '\n' || letter == '\r'; };
	const std::string_view line =
		text.substr(0, std::find_if(text.begin(), text.end(), ends_line) - text.begin());
	text.remove_prefix(line.size());
	consume(text, "\r");
	consume(text, "\n");
	return line;
}

std::string_view base_name(std::string_view path)
{
	return path.substr(path.rfind('/') + 1);
}

std::string lower_case(std::string_view text)
{
	std::string lower(text);
	for (char &letter : lower) {
		if (letter >= 'A' && letter <= 'Z')
			letter += 'a' - 'A';
	}
	return lower;
}

std::optional<uint64_t> parse_number(std::string_view text)
{
	const int base = consume_hex_prefix(text) ? 16 : 10;
	return parse_digits(text, base);
}

std::optional<uint64_t> parse_hex(std::string_view text)
{
	consume_hex_prefix(text);
	return parse_digits(text, 16);
}

size_t utf8_length(std::string_view text)
{
	static constexpr uint32_t LEAST[] = {0, 0, 0x80, 0x800, 0x10000};
	const uint8_t lead = text.front();
	if (lead < 0x80)
		return 1;
	const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
	if (lead < 0xc0 || lead > 0xf4 || text.size() < length)
		return 0;
	uint32_t point = lead & (0x7f >> length);
	for (const char next : text.substr(1, length - 1)) {
		if ((next & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (next & 0x3f);
	}
	const bool surrogate = point >= 0xd800 && point < 0xe000;
	return point < LEAST[length] || point > 0x10ffff || surrogate ? 0 : length;
}

std::string printable(std::string_view text)
{
	std::string safe;
	while (!text.empty()) {
		const uint8_t lead = text.front();
		size_t length = utf8_length(text);
		const bool c1_control = length == 2 && lead == 0xc2 && uint8_t(text[1]) < 0xa0;
		if (!length || lead < ' ' || lead == 0x7f || c1_control) {
			safe += format("\\x%02x", lead);
			length = 1;
		} else {
			safe += text.substr(0, length);
		}
		text.remove_prefix(length);
	}
	return safe;
}

} // namespace nee
