// SPDX-License-Identifier: GPL-2.0
// Writes DWARF 4: one unit without children, whose line program is one sequence.
#include "nee/image/dwarf/line_writer.hpp"

#include <dwarf.h>
#include <unordered_map>

namespace nee {
namespace {

constexpr uint16_t VERSION = 4;
constexpr uint8_t ONLY_ABBREVIATION = 1;

struct Bytes : std::string {
	template <typename T>
	Bytes &fixed(T value)
	{
		append(reinterpret_cast<const char *>(&value), sizeof(value));
		return *this;
	}

	Bytes &bytes(std::initializer_list<uint8_t> values)
	{
		insert(end(), values.begin(), values.end());
		return *this;
	}

	Bytes &text(std::string_view value)
	{
		append(value.substr(0, value.find('\0')));
		return bytes({0});
	}

	// Signed LEB128, which for a value that is not negative is also valid as unsigned.
	Bytes &number(int64_t value)
	{
		for (; value < -64 || value > 63; value >>= 7)
			bytes({uint8_t(value | 0x80)});
		return bytes({uint8_t(value & 0x7f)});
	}

	Bytes &with_length(const std::string &contents)
	{
		fixed<uint32_t>(contents.size()).append(contents);
		return *this;
	}
};

std::string line_program(const std::vector<SourceLine> &rows, uint64_t end)
{
	Bytes header, program;
	std::unordered_map<std::string_view, size_t> files;
	SourceLine last{rows.front().address, {}, 1};

	// Instructions are of any length and all are statements. No special opcode is used.
	header.bytes({1, 1, 1, 0, 1, DW_LNS_set_isa + 1});
	header.bytes({0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1}); // each standard opcode's operands
	header.bytes({0});				    // no folders
	program.bytes({0, 1 + sizeof(uint64_t), DW_LNE_set_address}).fixed(last.address);
	for (SourceLine row : rows) {
		// An empty name would end the list of files.
		if (row.file.empty() || !row.file.front())
			row.file = "??";
		const auto [file, added] = files.try_emplace(row.file, files.size() + 1);

		if (added)
			header.text(row.file).bytes({0, 0, 0}); // no folder, time or size
		if (row.file != last.file)
			program.bytes({DW_LNS_set_file}).number(int64_t(file->second));
		program.bytes({DW_LNS_advance_pc}).number(int64_t(row.address - last.address));
		program.bytes({DW_LNS_advance_line}).number(int64_t(row.line) - last.line);
		program.bytes({DW_LNS_copy});
		last = row;
	}
	header.bytes({0});
	program.bytes({DW_LNS_advance_pc}).number(int64_t(end - last.address));
	program.bytes({0, 1, DW_LNE_end_sequence});
	return Bytes().with_length(Bytes().fixed(VERSION).with_length(header) + program);
}

} // namespace

LineSections write_line_table(const std::vector<SourceLine> &rows, uint64_t end)
{
	if (rows.empty())
		return {};
	Bytes abbreviations, unit;

	abbreviations.bytes({ONLY_ABBREVIATION, DW_TAG_compile_unit, DW_CHILDREN_no, DW_AT_name,
			     DW_FORM_string, DW_AT_stmt_list, DW_FORM_sec_offset, DW_AT_low_pc,
			     DW_FORM_addr, DW_AT_high_pc, DW_FORM_addr, 0, 0, 0});
	unit.fixed(VERSION).fixed<uint32_t>(0).bytes({sizeof(uint64_t), ONLY_ABBREVIATION});
	unit.text("generated").fixed<uint32_t>(0).fixed(rows.front().address).fixed(end);
	return {abbreviations, Bytes().with_length(unit), line_program(rows, end)};
}

} // namespace nee
