/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_TEXT_HPP
#define PERF_NEE_BASE_TEXT_HPP

#include <cstdarg>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace nee {

constexpr std::string_view BYTE_ORDER_MARK = "\xef\xbb\xbf";

std::string format(const char *format, ...) __attribute__((format(printf, 1, 2)));
std::string vformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

bool starts_with(std::string_view text, std::string_view prefix);
bool ends_with(std::string_view text, std::string_view suffix);
bool contains(std::string_view text, std::string_view part);
// Removes the prefix if it is there.
bool consume(std::string_view &text, std::string_view prefix);
std::string_view trim(std::string_view text);
// Removes and returns the first run of non-blank characters.
std::string_view take_word(std::string_view &text);
// Removes the first line, and returns it without its newline.
std::string_view take_line(std::string_view &text);
// The same for a file that an editor may have saved: a line ends in LF, CR LF or CR.
std::string_view take_saved_line(std::string_view &text);
std::string_view base_name(std::string_view path);
std::string lower_case(std::string_view text);

// The whole text as a number: decimal, or hexadecimal after 0x.
std::optional<uint64_t> parse_number(std::string_view text);
// The whole text as a hexadecimal number, with 0x or without.
std::optional<uint64_t> parse_hex(std::string_view text);

// The bytes in the UTF-8 character that starts the text; zero if it is malformed.
size_t utf8_length(std::string_view text);
// Safe for a terminal: control characters and malformed UTF-8 become \xNN.
std::string printable(std::string_view text);

} // namespace nee

#endif
