// SPDX-License-Identifier: GPL-2.0
#include "nee/env/copied_text.hpp"

#include <algorithm>

#include "nee/arch/x86_64/system_calls.hpp"

namespace nee {
namespace {

// One byte in so many may differ.
constexpr size_t TOLERANCE = 8;

Range common(const Range &one, const Range &other)
{
	if (!one.overlaps(other))
		return {};
	return {std::max(one.start, other.start), std::min(one.end, other.end)};
}

// The file's zeros are left out, since memory that has not been filled yet has them too.
bool is_alike(std::string_view file, std::string_view memory)
{
	if (file.empty() || file.size() != memory.size())
		return false;
	size_t compared = 0, different = 0;
	for (size_t at = 0; at < file.size(); at++) {
		compared += file[at] != 0;
		different += file[at] && memory[at] != file[at] && memory[at] != arch::BREAKPOINT;
	}
	return different * TOLERANCE <= compared;
}

} // namespace

Range text_of(const ElfImage &elf, uint64_t bias)
{
	Range text{UINT64_MAX, 0};
	for (const Segment &segment : elf.segments()) {
		if (!segment.executable())
			continue;
		const uint64_t start = segment.address + bias;
		text.start = std::min(text.start, start & -PAGE_BYTES);
		text.end = std::max(text.end,
				    (start + segment.memory_size + PAGE_BYTES - 1) & -PAGE_BYTES);
	}
	return text.start < text.end ? text : Range();
}

// Text can be large, so three pages stand for it: a copy is made from one end to the other.
bool holds_text(const Process &process, const ElfImage &elf, uint64_t bias, const Range &part)
{
	bool compared = false;
	for (const Segment &segment : elf.segments()) {
		const uint64_t start = segment.address + bias;
		const Range code = common(part, {start, start + segment.file_size});
		if (!segment.executable() || !code.size())
			continue;
		const uint64_t size = std::min(code.size(), PAGE_BYTES);
		for (const uint64_t offset :
		     {uint64_t(0), (code.size() - size) / 2, code.size() - size}) {
			const uint64_t at = code.start + offset;
			if (!is_alike(elf.bytes_at({at - bias, at - bias + size}),
				      process.read({at, at + size})))
				return false;
		}
		compared = true;
	}
	return compared;
}

std::vector<Range> swapped_parts(const Process &process, const Mapping &file, const Range &text)
{
	std::vector<Range> parts;
	for (const Mapping &mapping : process.mappings_in(text)) {
		if (mapping.executable && !mapping.same_file(file))
			parts.push_back(common(mapping, text));
	}
	return parts;
}

} // namespace nee
