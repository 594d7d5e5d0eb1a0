// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/object_operands.hpp"

#include <algorithm>

namespace nee {
namespace {

using Kind = ValueType::Kind;

constexpr size_t MAX_MEMBERS_SHOWN = 8;
constexpr uint64_t MAX_BYTES_SHOWN = 64;
constexpr uint64_t WORD = sizeof(uint64_t);

Operand read_scalar(const std::string &name, const Scalar &scalar, const Location &location)
{
	Operand operand{{name + scalar.path, scalar.type, {}},
			value_in(location, scalar.offset, scalar.size)};

	if (operand.code.empty())
		operand.problem = "optimized out";
	else if (scalar.size == 1 || scalar.size == 2 || scalar.size == 4)
		operand.code.push_back(
			{scalar.type.kind == Kind::Signed ? LWFP_OP_SEXT : LWFP_OP_ZEXT, 0,
			 scalar.size * 8});
	else if (scalar.size < WORD)
		operand.code.insert(
			operand.code.end(),
			{{LWFP_OP_CONST, 0, (1ULL << scalar.size * 8) - 1}, {LWFP_OP_AND, 0, 0}});
	return operand;
}

// Rust's &str and Go's string are an address and a length.
Operand read_text(const std::string &name, const Scalar &address, const Location &location)
{
	Operand text{{name + address.path, address.type, {}},
		     value_in(location, address.offset, WORD)};
	const Expression length = value_in(location, address.offset + WORD, WORD);

	if (text.code.empty() || length.empty())
		return {{text.name, text.type, "optimized out"}, {}};
	for (const lwfp_filter_insn &instruction : length)
		text.code.push_back(instruction);
	return text;
}

// What cannot be shown member by member is shown as words if it is small, or else as bytes.
Operands read_opaque(const std::string &name, const Shape &shape, const Location &location)
{
	const auto word = [&](const char *path, uint64_t offset) {
		const uint32_t size = std::min(shape.size - offset, WORD);

		return read_scalar(name, {path, offset, {Kind::Hex, size, shape.name}, size},
				   location);
	};
	const uint32_t size = std::min(shape.size, MAX_BYTES_SHOWN);
	Operand bytes{{name, {Kind::Bytes, size, shape.name}, {}}, address_in(location, 0, size)};

	if (bytes.code.empty() || size == 1 || size == 2 || size == 4 || size % WORD == 0) {
		if (size <= WORD)
			return {word("", 0)};
		if (size <= 2 * WORD)
			return {word(".low", 0), word(".high", WORD)};
	}
	if (bytes.code.empty())
		bytes.problem = "optimized out";
	else
		bytes.code.push_back({LWFP_OP_CONST, 0, size});
	return {bytes};
}

Operands read_object(const std::string &name, const Shape &shape, const Location &location)
{
	Operands operands{};

	// Such a class is shown by its address, since its members mean little without its methods.
	if (shape.by_reference || (!shape.known && !shape.size)) {
		Expression address = address_in(location, 0, 1);
		const char *problem = address.empty() ? "optimized out" : "";

		return {{{name, {Kind::Hex, WORD, shape.name + " &"}, problem},
			 std::move(address)}};
	}
	if (!shape.plain || shape.scalars.size() > MAX_MEMBERS_SHOWN)
		return shape.size ? read_opaque(name, shape, location) : operands;
	for (size_t index = 0; index < shape.scalars.size(); index++) {
		const Scalar &scalar = shape.scalars[index];

		operands.push_back(scalar.starts_text ? read_text(name, scalar, location)
						      : read_scalar(name, scalar, location));
		index += scalar.starts_text;
	}
	return operands;
}

} // namespace

Operands object_operands(const std::string &name, const Shape &shape,
			 const Result<Location> &location)
{
	auto operands = read_object(name, shape, location ? *location : Location());

	for (Operand &operand : operands) {
		if (!location)
			operand.problem = location.error().message;
	}
	return operands;
}

} // namespace nee
