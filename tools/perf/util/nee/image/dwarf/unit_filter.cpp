// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/unit_filter.hpp"

#include <algorithm>
#include <cstring>
#include <dwarf.h>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/types.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;
// Each word costs a pass over the strings.
constexpr size_t MAX_WORDS = 16;
constexpr size_t OFFSET_BYTES = sizeof(uint32_t);
// A unit's part of .debug_str_offsets follows its length and four more bytes.
constexpr size_t OFFSETS_HEADER_BYTES = 8;

size_t find(std::string_view bytes, std::string_view word, size_t from)
{
	const void *found = from < bytes.size() ? memmem(bytes.data() + from, bytes.size() - from,
							 word.data(), word.size())
						: nullptr;
	return found ? static_cast<const char *>(found) - bytes.data() : NOWHERE;
}

uint32_t offset_at(const char *bytes)
{
	uint32_t offset;
	memcpy(&offset, bytes, sizeof(offset));
	return offset;
}

bool holds_any(std::string_view bytes, const std::vector<uint32_t> &sorted)
{
	if (sorted.empty() || bytes.size() < OFFSET_BYTES)
		return false;
	// Nearly all positions are ruled out by their first two bytes.
	bool low[256] = {}, high[256] = {};
	for (const uint32_t offset : sorted)
		low[offset & 0xff] = high[offset >> 8 & 0xff] = true;
	for (const char *at = bytes.data(), *last = at + bytes.size() - OFFSET_BYTES; at <= last;
	     at++) {
		if (low[uint8_t(at[0])] && high[uint8_t(at[1])] &&
		    std::binary_search(sorted.begin(), sorted.end(), offset_at(at)))
			return true;
	}
	return false;
}

template <typename Predicate>
bool any_abbreviation(Dwarf_Die unit, Predicate holds)
{
	size_t length = 0;
	for (Dwarf_Off offset = 0;; offset += length) {
		Dwarf_Abbrev *abbreviation = dwarf_getabbrev(&unit, offset, &length);
		if (!abbreviation || abbreviation == DWARF_END_ABBREV)
			return false;
		if (holds(abbreviation))
			return true;
	}
}

// Link-time optimization and dwz leave a function's name in another unit than its code.
bool takes_names_from_elsewhere(Dwarf_Abbrev *abbreviation)
{
	unsigned name, form;
	for (size_t index = 0; !dwarf_getabbrevattr(abbreviation, index, &name, &form, nullptr);
	     index++) {
		if ((name == DW_AT_abstract_origin || name == DW_AT_specification) &&
		    (form == DW_FORM_ref_addr || form == DW_FORM_GNU_ref_alt ||
		     form == DW_FORM_ref_sup4 || form == DW_FORM_ref_sup8))
			return true;
	}
	return false;
}

} // namespace

UnitFilter::UnitFilter(std::vector<std::string> words, bool partial)
	: words_(std::move(words)), partial_(partial)
{
	if (words_.size() > MAX_WORDS || std::count(words_.begin(), words_.end(), ""))
		words_.clear();
}

bool UnitFilter::spells(std::string_view bytes) const
{
	return std::any_of(words_.begin(), words_.end(), [&](const std::string &word) {
		return find(bytes, word, 0) != NOWHERE;
	});
}

void UnitFilter::search(Dwarf *dwarf, File &file, bool supplement) const
{
	std::string_view info, strings;
	for (const Section &section : sections_of(dwarf_getelf(dwarf))) {
		std::string_view name = section.name;
		if (!consume(name, ".debug_") && !consume(name, ".zdebug_"))
			continue;
		name = name.substr(0, name.find(".dwo"));
		if (name != "info" && name != "str" && name != "str_offsets")
			continue;
		// libdw has decompressed it in place.
		const Elf_Data *data = section.data();
		const std::string_view bytes =
			data && data->d_buf
				? std::string_view(static_cast<char *>(data->d_buf), data->d_size)
				: "";
		file.searchable &=
			!(section.sh_flags & SHF_COMPRESSED) && bytes.size() < UINT32_MAX;
		if (name == "info")
			info = bytes;
		else if (name == "str")
			strings = bytes;
		else if (!supplement)
			file.string_offsets = bytes;
	}
	if (!supplement)
		file.info = info;

	for (const std::string &word : words_) {
		// Where the string of the last find starts, and the first offset not yet listed.
		size_t start = 0, unlisted = 0;
		for (size_t at = 0; (at = find(strings, word, at)) != NOWHERE; at++) {
			const size_t end = at + word.size();
			if (!partial_ && end < strings.size() &&
			    (isalnum(uint8_t(strings[end])) || strings[end] == '_'))
				continue;
			if (const size_t nul = strings.substr(unlisted, at - unlisted).rfind('\0');
			    nul != NOWHERE)
				unlisted = start = unlisted + nul + 1;
			// A linker lets one string be the end of another. A destructor adds a
			// tilde.
			file.strings.push_back(start);
			if (!partial_ && at > unlisted)
				unlisted = at - 1;
			while (unlisted <= at)
				file.strings.push_back(unlisted++);
		}
	}
	file.names |= !file.strings.empty() || spells(info);
}

const UnitFilter::File &UnitFilter::file_of(Dwarf *dwarf)
{
	const auto [known, is_new] = files_.try_emplace(dwarf);
	File &file = known->second;
	if (!is_new)
		return file;
	file.searchable = true;
	search(dwarf, file, false);
	if (Dwarf *supplement = dwarf_getalt(dwarf))
		search(supplement, file, true);
	file.searchable &= !file.info.empty();
	std::sort(file.strings.begin(), file.strings.end());
	return file;
}

bool UnitFilter::may_name(Dwarf_Die unit)
{
	if (words_.empty())
		return true;
	Dwarf *dwarf = dwarf_cu_getdwarf(unit.cu);
	const File &file = file_of(dwarf);
	if (!file.searchable || !file.names)
		return !file.searchable;

	uint8_t type = 0;
	Dwarf_Off next;
	const Dwarf_Off start = dwarf_dieoffset(&unit);
	dwarf_cu_info(unit.cu, nullptr, &type, nullptr, nullptr, nullptr, nullptr, nullptr);
	if (type != DW_UT_compile || start >= file.info.size() ||
	    dwarf_nextcu(dwarf, start - dwarf_cuoffset(&unit), &next, nullptr, nullptr, nullptr,
			 nullptr) ||
	    any_abbreviation(unit, takes_names_from_elsewhere))
		return true;

	const std::string_view dies = file.info.substr(start, next - start);
	const std::optional<uint64_t> base = number_attribute(unit, DW_AT_str_offsets_base);
	if (!base)
		return spells(dies) || holds_any(dies, file.strings);
	if (*base < OFFSETS_HEADER_BYTES || *base > file.string_offsets.size())
		return true;
	const uint32_t length = offset_at(&file.string_offsets[*base - OFFSETS_HEADER_BYTES]);
	return spells(dies) || holds_any(file.string_offsets.substr(*base, length), file.strings);
}

bool may_have_inlined_copies(Dwarf_Die unit)
{
	return any_abbreviation(unit, [](Dwarf_Abbrev *abbreviation) {
		return dwarf_getabbrevtag(abbreviation) == DW_TAG_inlined_subroutine;
	});
}

} // namespace nee
