// SPDX-License-Identifier: GPL-2.0
#include "nee/record/shown_frames.hpp"

#include <algorithm>

#include "nee/base/text.hpp"

namespace nee {

uint64_t ShownFrames::address_of(const SourceFunction &source, uint32_t line)
{
	Function *&function = known_[&source];

	if (!function) {
		function = &functions_[{printable(source.name), printable(source.file)}];
		if (!function->offset)
			function->offset = PAGE_BYTES + functions_.size() * MAX_LINES;
	}
	std::vector<uint32_t> &lines = function->lines;
	const size_t index = std::find(lines.begin(), lines.end(), line) - lines.begin();

	if (index == lines.size() && index < MAX_LINES)
		lines.push_back(line);
	return ADDRESSES.start + function->offset + index % MAX_LINES;
}

void ShownFrames::finish()
{
	std::vector<NamedCode> symbols;
	std::vector<SourceLine> rows;

	for (const auto &[source, function] : functions_) {
		uint64_t offset = function.offset;

		symbols.push_back({source.first, offset, function.lines.size()});
		for (const uint32_t line : function.lines)
			rows.push_back({offset++, source.second, line});
	}
	std::sort(rows.begin(), rows.end(), [](const SourceLine &one, const SourceLine &other) {
		return one.address < other.address;
	});
	if (!symbols.empty())
		store_.fill(file_, make_symbol_file(symbols, file_.build_id, rows));
}

} // namespace nee
