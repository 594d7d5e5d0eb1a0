/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_LINE_WRITER_HPP
#define PERF_NEE_IMAGE_DWARF_LINE_WRITER_HPP

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace nee {

// The source of the code from an address up to that of the next row.
struct SourceLine {
	uint64_t address;
	std::string_view file;
	uint32_t line; // zero if the code has none
};

// The contents of .debug_abbrev, .debug_info and .debug_line.
struct LineSections {
	std::string abbreviations, units, lines;
};

// The least DWARF from which addr2line gives these lines. They ascend, and the last ends at `end`.
LineSections write_line_table(const std::vector<SourceLine> &rows, uint64_t end);

} // namespace nee

#endif
