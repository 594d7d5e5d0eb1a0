// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/stubs/emitter.hpp"

#include <cstring>
#include <utility>

namespace nee::arch {
namespace {

constexpr uint8_t REX = 0x40, REX_W = 8, REX_R = 4, REX_B = 1;
constexpr uint8_t OFFSET_8 = 0x40, OFFSET_32 = 0x80, DIRECT = 0xc0;
constexpr uint8_t STACK_BASE_NO_INDEX = 0x24;

uint8_t modrm(uint8_t mode, uint8_t reg, uint8_t other)
{
	return mode | (reg & 7) << 3 | (other & 7);
}

} // namespace

const std::string &Emitter::finish()
{
	for (const auto &emit : std::exchange(aside_, {}))
		emit();
	return code_;
}

void Emitter::word(uint32_t value)
{
	code_.append(reinterpret_cast<const char *>(&value), sizeof(value));
}

void Emitter::start(uint16_t opcode, uint8_t reg, uint8_t other, bool wide)
{
	if (const uint8_t bits =
		    (wide ? REX_W : 0) | (reg >= R8 ? REX_R : 0) | (other >= R8 ? REX_B : 0))
		code_ += char(REX | bits);
	if (opcode >> 8)
		code_ += char(opcode >> 8);
	code_ += char(opcode);
}

void Emitter::push(uint8_t from)
{
	start(0x50 | (from & 7), 0, from, false);
}

void Emitter::pop(uint8_t to)
{
	start(0x58 | (to & 7), 0, to, false);
}

void Emitter::set(uint8_t to, uint64_t value)
{
	start(0xb8 | (to & 7), 0, to, value >> 32);
	word(value);
	if (value >> 32)
		word(value >> 32);
}

void Emitter::between(uint16_t opcode, uint8_t reg, uint8_t other, bool wide)
{
	start(opcode, reg, other, wide);
	code_ += char(modrm(DIRECT, reg, other));
}

void Emitter::with_memory(uint16_t opcode, uint8_t reg, Memory place, bool wide)
{
	const bool near = place.offset == int8_t(place.offset);
	start(opcode, reg, place.base, wide);
	code_ += char(modrm(near ? OFFSET_8 : OFFSET_32, reg, place.base));
	if ((place.base & 7) == RSP)
		code_ += char(STACK_BASE_NO_INDEX);
	if (near)
		code_ += char(place.offset);
	else
		word(place.offset);
}

void Emitter::relative(uint8_t opcode, uint64_t target)
{
	code_ += char(opcode);
	word(target - (here() + sizeof(uint32_t)));
}

void Emitter::jump(Label &label, Condition condition)
{
	if (condition == Condition::Always)
		bytes({0xe9});
	else
		bytes({0x0f, uint8_t(0x80 | uint8_t(condition))});
	word(0);
	label.push_back(code_.size());
}

void Emitter::bind(Label &label)
{
	for (const size_t end : label) {
		const uint32_t distance = code_.size() - end;
		memcpy(&code_[end - sizeof(distance)], &distance, sizeof(distance));
	}
	label.clear();
}

} // namespace nee::arch
