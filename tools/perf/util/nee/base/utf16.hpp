/* SPDX-License-Identifier: GPL-2.0 */
/* Strings as V8 and HotSpot store them: in Latin-1 if that can hold them, or else in UTF-16. */
#ifndef PERF_NEE_BASE_UTF16_HPP
#define PERF_NEE_BASE_UTF16_HPP

#include <string>
#include <string_view>

namespace nee {

// From the bytes in memory. An odd byte at the end of UTF-16 is dropped.
std::u16string code_units(std::string_view bytes, bool one_byte);
// A lone surrogate becomes U+FFFD.
std::string to_utf8(std::u16string_view text);

// The bytes that a runtime would have in memory for a text.
struct StoredText {
	explicit StoredText(std::string_view utf8, bool may_be_one_byte = true);

	std::string bytes;
	size_t length = 0; // in code units
	bool one_byte;
};

} // namespace nee

#endif
