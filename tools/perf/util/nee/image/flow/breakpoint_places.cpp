// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/breakpoint_places.hpp"

#include <algorithm>

#include "nee/arch/x86_64/encoding.hpp"

namespace nee {
namespace {

constexpr uint64_t REACH = 96;
constexpr std::string_view SETS_FRAME_POINTER = "\x55\x48\x89\xe5"; // push %rbp; mov %rsp, %rbp

bool saves_argument(const arch::Encoding &one)
{
	constexpr uint8_t RBP = 5, STORE = 0x89, STORE_BYTE = 0x88, STORE_FLOAT = 0x11;
	return one.base == RBP && one.displacement < 0 &&
	       (one.map ? one.opcode == STORE_FLOAT
			: one.opcode == STORE || one.opcode == STORE_BYTE);
}

} // namespace

std::vector<size_t> prologue_ends(std::string_view code)
{
	std::vector<size_t> ends;
	for (size_t at = 0; (at = code.find(SETS_FRAME_POINTER, at)) != code.npos;) {
		ends.push_back(at += SETS_FRAME_POINTER.size());
		arch::Encoding next = arch::encoding_of(code.substr(at));
		while (next && (next.builds_frame() || saves_argument(next)))
			next = arch::encoding_of(code.substr(at += next.size));
		if (at != ends.back())
			ends.push_back(at);
	}
	return ends;
}

std::vector<uint64_t> breakpoint_places_near(const ElfImage &elf, uint64_t site)
{
	Range near{std::max(site, REACH) - REACH, site + REACH};
	for (const Range &code : elf.code_ranges()) {
		if (code.holds(site))
			near = {std::max(near.start, code.start), std::min(near.end, code.end)};
	}
	std::vector<uint64_t> places;
	for (const size_t end : prologue_ends(elf.bytes_at(near)))
		places.push_back(near.start + end);
	return places;
}

} // namespace nee
