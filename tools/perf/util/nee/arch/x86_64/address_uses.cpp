// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/address_uses.hpp"

#include <algorithm>
#include <cstring>
#include <emmintrin.h>

#include "nee/arch/x86_64/encoding.hpp"

namespace nee::arch {
namespace {

using Kind = Encoding::Kind;

constexpr uint8_t MOVE_TO = 0x89, MOVE_FROM = 0x8b, LEA = 0x8d, MOVS = 0xa4, SET = 0xb8;
// lea, and the last bytes of the opcodes of mov, movups, movaps, movdqu, movq and movzbl.
constexpr uint8_t WITH_MEMORY[] = {LEA, MOVE_FROM, 0x10, 0x28, 0x6f, 0x7e, 0xb6};
constexpr uint8_t RIP_MASK = 0xc7, RIP_FORM = 0x05; // in ModRM
constexpr size_t BLOCK = sizeof(__m128i), OPERAND_BYTES = sizeof(int32_t);
constexpr uint8_t RSI = 6;
constexpr uint32_t KEPT_BY_CALLS = 0xf028; // %rbx, %rbp and %r12 to %r15
constexpr unsigned MOST_STEPS = 40;

unsigned bytes_like(const uint8_t *block, uint8_t mask, uint8_t value)
{
	const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i *>(block));
	return _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_and_si128(bytes, _mm_set1_epi8(char(mask))),
						_mm_set1_epi8(char(value))));
}

int32_t operand_at(const uint8_t *bytes)
{
	int32_t operand;
	memcpy(&operand, bytes, sizeof(operand));
	return operand;
}

bool is_legacy(const Encoding &instruction, uint8_t opcode)
{
	return !instruction.vector && !instruction.map && instruction.opcode == opcode;
}

uint32_t bit(uint8_t encoded_register)
{
	return encoded_register < Encoding::NONE ? 1U << encoded_register : 0;
}

// `holders` has a bit for each register that holds the address.
bool reads_through(const Encoding &instruction, uint32_t holders)
{
	if (is_legacy(instruction, MOVS) || is_legacy(instruction, MOVS + 1))
		return holders & bit(RSI);
	// Sanitizers look before a function, and a pointer to a virtual method is odd.
	return instruction.has_memory && instruction.kind == Kind::Plain &&
	       !is_legacy(instruction, LEA) && holders & bit(instruction.base) &&
	       instruction.displacement >= 0;
}

// A register is forgotten if it may have been written.
uint32_t holders_after(const Encoding &instruction, uint32_t holders)
{
	if (instruction.is_call())
		return holders & KEPT_BY_CALLS;
	if (is_legacy(instruction, MOVE_TO) || is_legacy(instruction, MOVE_FROM)) {
		const bool forwards = instruction.opcode == MOVE_TO;
		const uint32_t from = bit(forwards ? instruction.reg : instruction.rm),
			       to = bit(forwards ? instruction.rm : instruction.reg);
		return holders & from ? holders | to : holders & ~to;
	}
	// A length is the end less the start, and that leaves the start alone.
	constexpr uint8_t SUBTRACT_FROM = 0x29, COMPARE = 0x39, TEST = 0x85;
	if (is_legacy(instruction, COMPARE) || is_legacy(instruction, TEST))
		return holders;
	if (is_legacy(instruction, SUBTRACT_FROM))
		return holders & ~bit(instruction.rm);
	return holders & ~(bit(instruction.reg) | bit(instruction.rm));
}

bool is_read_later(std::string_view code, uint64_t address, size_t offset, uint32_t holders,
		   const CallsCopier &calls_copier)
{
	for (unsigned step = 0; step < MOST_STEPS && holders; step++) {
		const Encoding instruction = encoding_of(code.substr(offset));
		const bool leaves = !instruction.falls_through();
		if (!instruction)
			return false;
		if (reads_through(instruction, holders) ||
		    ((instruction.is_call() || leaves) && holders & bit(RSI) &&
		     calls_copier(address + offset)))
			return true;
		holders = leaves ? 0 : holders_after(instruction, holders);
		offset += instruction.size;
	}
	return false;
}

// Nothing unless decoding from the start finds one that ends there.
Encoding instruction_before(std::string_view code, size_t offset)
{
	for (size_t at = 0;;) {
		const Encoding instruction = encoding_of(code.substr(at));
		at += instruction.size;
		if (!instruction || at >= offset)
			return at == offset ? instruction : Encoding();
	}
}

// The register that a use sets, from its last bytes alone; NONE if it is a load.
uint8_t register_set(std::string_view before)
{
	const auto back = [&](size_t count) -> uint8_t {
		count += OPERAND_BYTES;
		return count <= before.size() ? before[before.size() - count] : 0;
	};
	const auto has_rex = [](uint8_t prefix, uint8_t flag) {
		return (prefix & 0xf0) == 0x40 && prefix & flag;
	};
	if ((back(1) & 0xf8) == SET)
		return (back(1) & 7) | has_rex(back(2), 1) << 3;
	return back(2) == LEA ? (back(1) >> 3 & 7) | has_rex(back(3), 4) << 3 : Encoding::NONE;
}

} // namespace

void find_address_uses(std::string_view code, uint64_t address, const Range &wanted, bool constants,
		       std::vector<AddressUse> &found)
{
	const auto *bytes = reinterpret_cast<const uint8_t *>(code.data());
	uint8_t last[2 * BLOCK];
	for (size_t at = 0; at < code.size(); at += BLOCK) {
		const uint8_t *block = bytes + at;
		if (const size_t left = code.size() - at; left < sizeof(last)) {
			std::fill(std::copy_n(block, left, last), std::end(last), 0);
			block = last;
		}
		const auto add = [&](unsigned operand, bool relative) {
			const uint64_t end = address + at + operand + OPERAND_BYTES;
			const uint64_t used = (relative ? end : 0) + operand_at(block + operand);
			if (wanted.holds(used) && end - address <= code.size())
				found.push_back({used, end});
		};
		for (unsigned places = bytes_like(block + 1, RIP_MASK, RIP_FORM); places;
		     places &= places - 1) {
			const unsigned opcode = __builtin_ctz(places);
			if (memchr(WITH_MEMORY, block[opcode], sizeof(WITH_MEMORY)))
				add(opcode + 2, true);
		}
		for (unsigned places = constants ? bytes_like(block, 0xf8, SET) : 0; places;
		     places &= places - 1)
			add(__builtin_ctz(places) + 1, false);
	}
}

// Decoding from the start is slow in a large function, so it comes last.
bool leads_to_read(std::string_view code, uint64_t address, size_t offset,
		   const CallsCopier &calls_copier)
{
	const uint8_t holder = register_set(code.substr(0, offset));
	if (holder != Encoding::NONE &&
	    !is_read_later(code, address, offset, bit(holder), calls_copier))
		return false;
	const Encoding use = instruction_before(code, offset);
	return use && (holder == Encoding::NONE ? use.is_rip_relative() : use.reg == holder);
}

} // namespace nee::arch
