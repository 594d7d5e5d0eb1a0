// SPDX-License-Identifier: GPL-2.0
#include "nee/base/utf16.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "nee/base/text.hpp"

namespace nee {
namespace {

// A code point beyond 16 bits is two surrogates, a high and a low one, of ten bits each.
constexpr uint32_t HIGH = 0xd800, LOW = 0xdc00, HALF = 0x400, FIRST_PAIRED = 0x10000;
constexpr uint32_t REPLACEMENT = 0xfffd;

} // namespace

std::u16string code_units(std::string_view bytes, bool one_byte)
{
	if (one_byte) {
		const auto *first = reinterpret_cast<const uint8_t *>(bytes.data());
		return {first, first + bytes.size()};
	}
	std::u16string units(bytes.size() / 2, 0);
	memcpy(units.data(), bytes.data(), 2 * units.size());
	return units;
}

std::string to_utf8(std::u16string_view text)
{
	std::string bytes;

	for (size_t at = 0; at < text.size(); at++) {
		uint32_t point = text[at];
		if (point - HIGH < HALF && at + 1 < text.size() && text[at + 1] - LOW < HALF)
			point = FIRST_PAIRED + (point - HIGH) * HALF + (text[++at] - LOW);
		else if (point - HIGH < 2 * HALF)
			point = REPLACEMENT;
		int more = (point >= 0x80) + (point >= 0x800) + (point >= FIRST_PAIRED);
		bytes += char((more ? 0xff80 >> more : 0) | point >> 6 * more);
		while (more--)
			bytes += char(0x80 | (point >> 6 * more & 0x3f));
	}
	return bytes;
}

StoredText::StoredText(std::string_view utf8, bool may_be_one_byte) : one_byte(may_be_one_byte)
{
	std::u16string units;

	for (size_t size; !utf8.empty(); utf8.remove_prefix(size)) {
		size = std::max<size_t>(utf8_length(utf8), 1);
		uint32_t point = uint8_t(utf8[0]) & (size == 1 ? 0xff : 0x7f >> size);
		for (const char byte : utf8.substr(1, size - 1))
			point = point << 6 | (byte & 0x3f);
		if (point >= FIRST_PAIRED)
			units += char16_t(HIGH + (point - FIRST_PAIRED) / HALF);
		units += char16_t(point >= FIRST_PAIRED ? LOW + point % HALF : point);
		one_byte &= point <= UINT8_MAX;
	}
	length = units.size();
	for (const char16_t unit : units)
		bytes.append(reinterpret_cast<const char *>(&unit), 1 + !one_byte);
}

} // namespace nee
