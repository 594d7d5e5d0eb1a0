// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/calling_convention.hpp"

#include <algorithm>
#include <utility>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t MOST_IN_REGISTERS = 2 * WORD;
constexpr unsigned VECTOR_ARGUMENTS = 8;

// What section 3.2.3 of the System V ABI for x86-64 makes of a type.
struct Passing {
	enum class Way : uint8_t {
		Unknown,
		Registers,
		Memory,
		Pointer, // to a copy that the caller made
		X87	 // in memory as an argument, and on the x87 stack as a result
	};
	// In order of precedence.
	enum class Word : uint8_t {
		Padding,
		Vector,
		Integer
	};

	Way way{};
	std::vector<Word> words = {};

	size_t count(Word kind) const { return std::count(words.begin(), words.end(), kind); }
};

using Way = Passing::Way;
using Word = Passing::Word;

Passing classify_for_system_v(const Shape &shape)
{
	if (shape.by_reference)
		return {Way::Pointer};
	// Whether a wider vector goes in a register depends on the compiler's options.
	if (!shape.known || (shape.vector && shape.size > MOST_IN_REGISTERS))
		return {Way::Unknown};
	if (shape.x87 && (!shape.aggregate || shape.size <= MOST_IN_REGISTERS))
		return {Way::X87};
	if (shape.size > MOST_IN_REGISTERS || shape.packed)
		return {Way::Memory};

	Passing passing{Way::Registers, std::vector<Word>((shape.size + WORD - 1) / WORD)};

	for (const Scalar &scalar : shape.scalars) {
		const bool floating = scalar.type.kind == ValueType::Kind::Float;
		const uint64_t first = scalar.offset / WORD;
		// The upper half of a vector is in the same register.
		const uint64_t last = floating ? first : (scalar.offset + scalar.size - 1) / WORD;

		for (uint64_t index = first; index <= last && index < passing.words.size(); index++)
			passing.words[index] = std::max(passing.words[index],
							floating ? Word::Vector : Word::Integer);
	}
	return passing;
}

// A reference to a slice, a str or a trait object.
bool is_wide_pointer(const Shape &shape)
{
	return shape.size == 2 * WORD &&
	       (starts_with(shape.name, "&") || starts_with(shape.name, "*"));
}

Passing classify(Convention convention, const Shape &shape)
{
	if (convention == Convention::Unknown)
		return {Way::Unknown};
	if (convention == Convention::SystemV || is_wide_pointer(shape) || !shape.size ||
	    (shape.size <= WORD &&
	     (!shape.aggregate || (shape.plain && shape.scalars.size() == 1 &&
				   shape.scalars[0].type.kind != ValueType::Kind::Float))))
		return classify_for_system_v(shape);
	// Two wide numbers may yet be passed as a pair.
	const bool large = shape.size > MOST_IN_REGISTERS && shape.alignment <= WORD;

	return {convention == Convention::Rust && large ? Way::Pointer : Way::Unknown};
}

// Hands out registers in order.
class Registers {
public:
	Registers(std::vector<DwarfRegister> integers, unsigned vectors)
		: integers_(std::move(integers)), vectors_(vectors)
	{
	}

	size_t integers_left() const { return integers_.size() - next_integer_; }
	unsigned take_integer() { return integers_[next_integer_++]; }

	// An object goes in registers whole, or not at all.
	std::optional<Location> take(const Passing &passing)
	{
		Location location{};

		if (passing.count(Word::Integer) > integers_left() ||
		    passing.count(Word::Vector) > vectors_ - next_vector_)
			return std::nullopt;
		for (const auto word : passing.words) {
			if (word == Word::Padding)
				location.push_back({{}, false, WORD});
			else
				location.push_back(Piece::in_register(
					word == Word::Integer ? take_integer()
							      : DWARF_XMM0 + next_vector_++,
					WORD));
		}
		return location;
	}

private:
	std::vector<DwarfRegister> integers_;
	unsigned vectors_;
	size_t next_integer_ = 0;
	unsigned next_vector_ = 0;
};

class Arguments {
public:
	std::optional<Location> place(const Passing &passing, const Shape &shape)
	{
		if (passing.way == Way::Unknown)
			return std::nullopt;
		if (passing.way == Way::Pointer)
			return place_pointer();
		if (passing.way == Way::Registers) {
			if (auto location = registers_.take(passing))
				return location;
			// LLVM has split these between the last register and the stack.
			if (registers_.integers_left() == 1 &&
			    (is_wide_pointer(shape) || (!shape.aggregate && shape.size > WORD)))
				return std::nullopt;
		}
		return Location{take_stack(shape.size, std::max(shape.alignment, WORD))};
	}

	Location place_pointer()
	{
		if (registers_.integers_left())
			return {Piece::behind_register(registers_.take_integer())};
		return {{value_in({take_stack(WORD, WORD)}, 0, WORD), true}};
	}

private:
	Piece take_stack(uint64_t size, uint64_t alignment)
	{
		const uint64_t offset = (stack_ + alignment - 1) / alignment * alignment;

		stack_ = offset + size;
		// The return address comes first.
		return Piece::behind_register(DWARF_RSP, WORD + offset);
	}

	Registers registers_{{DWARF_RDI, DWARF_RSI, DWARF_RDX, DWARF_RCX, DWARF_R8, DWARF_R9},
			     VECTOR_ARGUMENTS};
	uint64_t stack_ = 0;
};

} // namespace

std::vector<Location> argument_locations(Convention convention, const std::optional<Shape> &result,
					 const std::vector<Shape> &parameters)
{
	std::vector<Location> locations;
	Arguments arguments{};

	// However a word is returned, it is not through a hidden pointer in Rust.
	if (result && (convention == Convention::SystemV || result->size > WORD)) {
		const auto way = classify(convention, *result).way;

		if (way == Way::Unknown)
			return {};
		if (way == Way::Memory || way == Way::Pointer)
			arguments.place_pointer();
	}
	for (const Shape &shape : parameters) {
		auto location = arguments.place(classify(convention, shape), shape);

		if (!location)
			break;
		locations.push_back(std::move(*location));
	}
	return locations;
}

Result<Location> result_location(Convention convention, const Shape &result)
{
	const auto passing = classify(convention, result);

	switch (passing.way) {
	case Way::Registers:
		return Registers({DWARF_RAX, DWARF_RDX}, 2).take(passing).value_or(Location());
	case Way::Memory:
	case Way::Pointer:
		return Location{Piece::behind_register(DWARF_RAX)};
	case Way::X87:
		return Error{"returned in an x87 register"};
	default:
		return Error{"the calling convention is not known"};
	}
}

} // namespace nee
