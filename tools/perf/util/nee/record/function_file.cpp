// SPDX-License-Identifier: GPL-2.0
#include "nee/record/function_file.hpp"

#include "nee/base/text.hpp"
#include "nee/image/function_copy.hpp"

namespace nee {

// A function can be shorter than its copy, if the next has been written over its end.
bool FunctionFile::has_code(const CodeUnit &function)
{
	return function.copy && function.copy->code.size() >= function.size();
}

uint64_t FunctionFile::add(const std::vector<const CodeUnit *> &pieces)
{
	const uint64_t start = next_offset_;

	for (const CodeUnit *piece : pieces) {
		const uint64_t offset = std::exchange(next_offset_, next_offset_ + piece->size());

		if (!has_code(*piece))
			continue;
		const FunctionCopy &copy = *piece->copy;

		code_.append(copy.code, 0, piece->size());
		for (const FunctionCopy::Line &row : copy.lines) {
			if (row.offset < piece->size())
				lines_.push_back(
					{offset + row.offset, copy.files[row.file], row.line});
		}
		if (!copy.lines.empty())
			lines_.push_back(
				{next_offset_, lines_.empty() ? "" : lines_.back().file, 0});
	}
	symbols_.push_back({printable(pieces.front()->name), start, next_offset_ - start});
	return start;
}

std::string FunctionFile::bytes(std::string_view build_id) const
{
	return make_symbol_file(symbols_, build_id, lines_, code_);
}

} // namespace nee
