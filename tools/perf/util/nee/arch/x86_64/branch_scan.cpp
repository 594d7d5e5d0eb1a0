// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/branch_scan.hpp"

#include <algorithm>
#include <cstring>
#include <emmintrin.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint8_t CALL = 0xe8, JMP = 0xe9, JMP_SHORT = 0xeb, ESCAPE = 0x0f, GROUP_5 = 0xff;
constexpr uint8_t LEA = 0x8d;
constexpr size_t FAR_BYTES = 5, SHORT_BYTES = 2; // from the last byte of the opcode

const uint8_t *bytes_of(std::string_view code)
{
	return reinterpret_cast<const uint8_t *>(code.data());
}

bool is_far_jump(const uint8_t *bytes, size_t at)
{
	return bytes[at] == JMP || (at && bytes[at - 1] == ESCAPE && (bytes[at] & 0xf0) == 0x80);
}

// jmp, jcc, and loop with its kin.
bool is_short_jump(uint8_t opcode)
{
	return opcode == JMP_SHORT || (opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0;
}

int32_t displacement_after(const uint8_t *opcode)
{
	int32_t displacement;
	memcpy(&displacement, opcode + 1, sizeof(displacement));
	return displacement;
}

constexpr size_t BLOCK = sizeof(__m128i);

// A bit for each byte of a block that has `value` under the mask.
unsigned bytes_like(const uint8_t *block, uint8_t mask, uint8_t value)
{
	const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i *>(block));
	return _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_and_si128(bytes, _mm_set1_epi8(char(mask))),
						_mm_set1_epi8(char(value))));
}

// For the opcodes in one block. It reads FAR_REFERENCE_BYTES further.
void scan_block(const uint8_t *block, uint64_t address, FarReferences &found)
{
	// Each bit stands for the byte before a displacement.
	const auto add = [&](unsigned places, std::vector<uint64_t> &targets) {
		for (; places; places &= places - 1) {
			const unsigned at = __builtin_ctz(places);
			targets.push_back(address + at + FAR_BYTES +
					  displacement_after(block + at));
		}
	};
	const unsigned conditional =
		bytes_like(block, 0xff, ESCAPE) & bytes_like(block + 1, 0xf0, 0x80);
	add(bytes_like(block, 0xfe, CALL) | conditional << 1, found.branches);
	add((bytes_like(block, 0xff, LEA) & bytes_like(block + 1, 0xc7, 0x05)) << 1,
	    found.addresses);
}

} // namespace

bool may_jump_to(std::string_view code, uint64_t address, uint64_t target)
{
	const uint8_t *bytes = bytes_of(code);
	for (size_t at = 0, size = code.size(); at + SHORT_BYTES <= size; at++) {
		if (address + at + SHORT_BYTES + int8_t(bytes[at + 1]) == target &&
		    is_short_jump(bytes[at]))
			return true;
		if (at + FAR_BYTES <= size && is_far_jump(bytes, at) &&
		    address + at + FAR_BYTES + displacement_after(bytes + at) == target)
			return true;
	}
	return false;
}

bool may_dispatch_to_entry(std::string_view code)
{
	// No loop begins with endbr64, or by building a frame: push, or sub from %rsp.
	if (starts_with(code, "\xf3\x0f\x1e\xfa") || starts_with(code, "\x48\x83\xec") ||
	    starts_with(code, "\x48\x81\xec"))
		return false;
	consume(code, "\x41");
	const uint8_t *bytes = bytes_of(code);
	if (code.empty() || (bytes[0] & 0xf8) == 0x50)
		return false;
	for (size_t at = 0; at + 1 < code.size(); at++) {
		if (bytes[at] == GROUP_5 && (bytes[at + 1] >> 3 & 7) == 4)
			return true;
	}
	return false;
}

bool is_mistaken_for_branch(std::string_view code)
{
	constexpr uint8_t VEX2 = 0xc5, VEX3 = 0xc4, EVEX = 0x62, NOP = 0x90;
	// Segment and address-size prefixes may come first.
	code.remove_prefix(
		std::min(code.find_first_not_of("\x26\x2e\x36\x3e\x64\x65\x67"), code.size()));
	const uint8_t *bytes = bytes_of(code);
	const uint8_t lead = code.empty() ? 0 : bytes[0];
	const size_t at = lead == VEX2 ? 2 : lead == VEX3 ? 3 : lead == EVEX ? 4 : code.size();
	if (at >= code.size())
		return false;
	const uint8_t opcode = bytes[at];
	return (opcode & 0xf0) == 0x70 || opcode == CALL || opcode == JMP || opcode == JMP_SHORT ||
	       opcode == NOP;
}

std::vector<FarBranch> far_branches_to(std::string_view code, uint64_t address,
				       const std::vector<uint64_t> &targets)
{
	std::vector<FarBranch> found;
	if (targets.empty())
		return found;
	const uint8_t *bytes = bytes_of(code);
	const uint64_t lowest = targets.front(), highest = targets.back();
	for (size_t at = 0, size = code.size(); at + FAR_BYTES <= size; at++) {
		if (bytes[at] != CALL && !is_far_jump(bytes, at))
			continue;
		const uint64_t end = address + at + FAR_BYTES;
		const uint64_t target = end + displacement_after(bytes + at);
		if (target >= lowest && target <= highest &&
		    std::binary_search(targets.begin(), targets.end(), target))
			found.push_back({end, target, bytes[at] == CALL});
	}
	return found;
}

std::optional<uint64_t> short_jump_target(std::string_view code, uint64_t address)
{
	if (code.size() < SHORT_BYTES || !is_short_jump(code[0]))
		return std::nullopt;
	return address + SHORT_BYTES + int8_t(code[1]);
}

void find_far_references(std::string_view code, uint64_t address, FarReferences &found)
{
	size_t at = 0;
	for (; at + BLOCK + FAR_REFERENCE_BYTES <= code.size(); at += BLOCK)
		scan_block(bytes_of(code) + at, address + at, found);
	uint8_t rest[2 * BLOCK + FAR_REFERENCE_BYTES] = {};
	std::copy(code.begin() + at, code.end(), rest);
	scan_block(rest, address + at, found);
	scan_block(rest + BLOCK, address + at + BLOCK, found);
}

} // namespace nee
