/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Walking all the dies of a large program takes many seconds, and a function's name is in few of
 * its compilation units. This rules units out by searching their raw bytes: a unit that names a
 * word holds either the word itself or the offset of a string that has it.
 */
#ifndef PERF_NEE_IMAGE_DWARF_UNIT_FILTER_HPP
#define PERF_NEE_IMAGE_DWARF_UNIT_FILTER_HPP

#include <elfutils/libdw.h>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace nee {

class UnitFilter {
public:
	// Unless `partial`, a word must be a whole identifier. An empty one is in every unit.
	UnitFilter(std::vector<std::string> words, bool partial);

	// False only if no die of the unit has one of the words in its name, even through a
	// reference to another unit.
	bool may_name(Dwarf_Die unit);

private:
	// One file's sections, and what they say of the words.
	struct File {
		std::string_view info, string_offsets;
		std::vector<uint32_t> strings; // sorted offsets of those that have a word
		bool searchable = false;
		bool names = false; // anywhere in it, or in the file that dwz made for it
	};

	const File &file_of(Dwarf *dwarf);
	void search(Dwarf *dwarf, File &file, bool supplement) const;
	bool spells(std::string_view bytes) const;

	std::vector<std::string> words_;
	bool partial_;
	std::map<Dwarf *, File> files_;
};

// Whether the unit's abbreviations allow for an inlined copy, which unoptimized code seldom has.
bool may_have_inlined_copies(Dwarf_Die unit);

} // namespace nee

#endif
