// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/registers.hpp"

#include <cstring>
#include <string>

namespace nee::arch {
namespace {

const Register *find_register(uint8_t Register::*numbering, uint64_t value)
{
	for (const Register &known : REGISTERS) {
		if (known.*numbering == value && value != NO_NUMBER)
			return &known;
	}
	return nullptr;
}

// The part of `known` that has this name in assembly code.
std::optional<RegisterPart> named_part(const Register &known, std::string_view name)
{
	const std::string stem = known.name;
	const bool numbered = stem[0] == 'r', has_halves = stem[1] == 'x';
	const auto part = [&](uint8_t size) { return RegisterPart{known.number, size, false}; };

	if (name == (numbered ? stem : "r" + stem))
		return part(8);
	if (name == (numbered ? stem + "d" : "e" + stem))
		return part(4);
	if (name == (numbered ? stem + "w" : stem))
		return part(2);
	if (name == (numbered ? stem + "b" : stem.substr(0, has_halves ? 1 : 2) + "l"))
		return part(1);
	if (has_halves && name == stem.substr(0, 1) + "h")
		return RegisterPart{known.number, 1, true};
	return std::nullopt;
}

} // namespace

const Register *register_by_number(uint64_t number)
{
	return find_register(&Register::number, number);
}

const Register *register_by_dwarf(uint64_t dwarf)
{
	return find_register(&Register::dwarf, dwarf);
}

const Register *register_by_encoding(uint64_t encoding)
{
	return find_register(&Register::encoding, encoding);
}

std::optional<RegisterPart> register_in_assembly(std::string_view name)
{
	for (const Register &known : REGISTERS) {
		const auto part = named_part(known, name);
		if (part && known.encoding != NO_NUMBER)
			return part;
	}
	return std::nullopt;
}

std::optional<RegisterPart> register_in_filter(std::string_view name)
{
	for (const Register &known : REGISTERS) {
		if (name == known.name)
			return RegisterPart{known.number, 8, false};
		if (const auto part = named_part(known, name); part && part->size >= 4)
			return part;
	}
	return std::nullopt;
}

std::optional<uint8_t> vector_register(std::string_view name)
{
	for (unsigned number = 0; number < VECTOR_REGISTER_COUNT; number++) {
		if (name == "xmm" + std::to_string(number))
			return number;
	}
	return std::nullopt;
}

RegisterValues register_values(const user_regs_struct &saved)
{
	RegisterValues values{};
	for (const Register &known : REGISTERS)
		memcpy(&values[known.number],
		       reinterpret_cast<const char *>(&saved) + known.saved_at, sizeof(uint64_t));
	return values;
}

} // namespace nee::arch
