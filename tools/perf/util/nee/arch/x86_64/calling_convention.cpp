// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/calling_convention.hpp"

#include <algorithm>
#include <utility>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"

namespace nee::arch {
namespace {

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t MOST_IN_REGISTERS = 2 * WORD;
constexpr unsigned VECTOR_ARGUMENTS = 8, VECTOR_RESULTS = 2;
constexpr uint8_t GO_REGISTERS[] = {PERF_REG_X86_AX, PERF_REG_X86_BX,  PERF_REG_X86_CX,
				    PERF_REG_X86_DI, PERF_REG_X86_SI,  PERF_REG_X86_R8,
				    PERF_REG_X86_R9, PERF_REG_X86_R10, PERF_REG_X86_R11};
constexpr unsigned GO_VECTORS = 15;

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
	// Rust passes a large object by pointer, except that two 128-bit numbers may go as a pair.
	const bool large = shape.size > MOST_IN_REGISTERS && shape.alignment <= WORD;

	return {convention == Convention::Rust && large ? Way::Pointer : Way::Unknown};
}

// Hands out registers in order.
class Registers {
public:
	Registers() = default;
	template <size_t COUNT>
	Registers(const uint8_t (&integers)[COUNT], unsigned vectors)
		: integers_(integers, integers + COUNT), vectors_(vectors)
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
			else if (word == Word::Integer)
				location.push_back(Piece::in_register(take_integer(), WORD));
			else
				location.push_back(Piece::in_vector(next_vector_++, WORD));
		}
		return location;
	}

private:
	std::vector<uint8_t> integers_;
	unsigned vectors_ = 0;
	size_t next_integer_ = 0;
	unsigned next_vector_ = 0;
};

// Hands out the caller's stack in order.
class Stack {
public:
	uint64_t bytes() const { return bytes_; }
	void align(uint64_t alignment)
	{
		bytes_ = (bytes_ + alignment - 1) / alignment * alignment;
	}

	Piece take(uint64_t size, uint64_t alignment)
	{
		align(alignment);
		return Piece::behind_register(
			STACK_POINTER, RETURN_ADDRESS_BYTES + std::exchange(bytes_, bytes_ + size));
	}

private:
	uint64_t bytes_ = 0;
};

// Places System V's arguments in order.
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
			// Some releases of LLVM split these between the last register and the
			// stack.
			if (registers_.integers_left() == 1 &&
			    (is_wide_pointer(shape) || (!shape.aggregate && shape.size > WORD)))
				return std::nullopt;
		}
		return Location{stack_.take(shape.size, std::max(shape.alignment, WORD))};
	}

	Location place_pointer()
	{
		if (registers_.integers_left())
			return {Piece::behind_register(registers_.take_integer())};
		return {{value_in({stack_.take(WORD, WORD)}, 0, WORD), true}};
	}

private:
	Registers registers_{ARGUMENT_REGISTERS, VECTOR_ARGUMENTS};
	Stack stack_;
};

Registers argument_registers(Convention convention)
{
	if (convention == Convention::GoStack)
		return {};
	return convention == Convention::Go ? Registers(GO_REGISTERS, GO_VECTORS)
					    : Registers(ARGUMENT_REGISTERS, VECTOR_ARGUMENTS);
}

// Go gives each scalar a register of its own, and places arguments and results alike.
std::vector<Location> place_for_go(Convention convention, const std::vector<Shape> &shapes,
				   Stack &stack)
{
	auto registers = argument_registers(convention);
	std::vector<Location> locations;

	for (const Shape &shape : shapes) {
		Passing passing{Way::Registers};

		for (const Scalar &scalar : shape.scalars)
			passing.words.push_back(scalar.type.kind == ValueType::Kind::Float
							? Word::Vector
							: Word::Integer);
		const auto taken =
			shape.size && !shape.long_array ? registers.take(passing) : std::nullopt;

		locations.push_back(taken ? scalars_in(*taken, shape)
					  : Location{stack.take(shape.size, shape.alignment)});
	}
	stack.align(WORD);
	return locations;
}

} // namespace

Piece argument_word(Convention convention, uint64_t position)
{
	auto registers = argument_registers(convention);

	for (; position > 1 && registers.integers_left(); position--)
		registers.take_integer();
	if (registers.integers_left())
		return Piece::in_register(registers.take_integer());
	return Piece::behind_register(STACK_POINTER, RETURN_ADDRESS_BYTES + (position - 1) * WORD);
}

std::vector<Location> argument_locations(Convention convention, const std::optional<Shape> &result,
					 const std::vector<Shape> &parameters)
{
	std::vector<Location> locations;
	Arguments arguments{};

	// A result in memory takes a hidden first argument. In Rust, one that fits a word never
	// does.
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
		return Registers(RESULT_REGISTERS, VECTOR_RESULTS)
			.take(passing)
			.value_or(Location());
	case Way::Memory:
	case Way::Pointer:
		return Location{Piece::behind_register(RESULT_REGISTERS[0])};
	case Way::X87:
		return Error{"returned in an x87 register"};
	default:
		return Error{"the calling convention is not known"};
	}
}

GoCall go_call(Convention convention, const std::vector<Shape> &parameters,
	       const std::vector<Shape> &results)
{
	Stack stack{};
	GoCall call{};

	call.arguments = place_for_go(convention, parameters, stack);
	call.results = place_for_go(convention, results, stack);
	for (size_t index = 0; index < parameters.size(); index++) {
		if (call.arguments[index].empty() || !call.arguments[index].front().in_memory)
			stack.take(parameters[index].size, parameters[index].alignment);
	}
	stack.align(WORD);
	call.stack_bytes = stack.bytes();
	return call;
}

Location scalars_in(const std::vector<Piece> &registers, const Shape &shape)
{
	Location location{};
	uint64_t end = 0;

	for (size_t index = 0; index < registers.size(); index++) {
		const Scalar &scalar = shape.scalars[index];

		if (scalar.offset > end)
			location.push_back({{}, false, scalar.offset - end});
		location.push_back({registers[index].code, false, scalar.size});
		end = scalar.offset + scalar.size;
	}
	return location;
}

} // namespace nee::arch
