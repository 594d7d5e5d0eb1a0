// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/location.hpp"

#include <algorithm>

namespace nee {
namespace {

constexpr uint64_t WORD = sizeof(uint64_t);

// The piece that holds all those bytes, or null. Makes `offset` relative to it.
const Piece *piece_with(const Location &location, uint64_t &offset, uint64_t size)
{
	for (const Piece &piece : location) {
		if (offset < piece.size)
			return size <= piece.size - offset && !piece.code.empty() ? &piece
										  : nullptr;
		offset -= piece.size;
	}
	return nullptr;
}

} // namespace

Expression plus(Expression code, uint64_t offset)
{
	if (offset && !code.empty())
		code.insert(code.end(), {{LWFP_OP_CONST, 0, offset}, {LWFP_OP_ADD, 0, 0}});
	return code;
}

bool is_loadable(uint64_t size)
{
	return size == 1 || size == 2 || size == 4 || size == WORD;
}

Piece Piece::in_register(unsigned number, uint64_t size)
{
	return {{{LWFP_OP_REG, 0, number}}, false, size};
}

Piece Piece::in_vector(unsigned number, uint64_t size)
{
	return {{{LWFP_OP_VECTOR, 0, number}}, false, size};
}

Piece Piece::behind_register(unsigned number, uint64_t offset)
{
	return {plus(in_register(number).code, offset), true};
}

bool Piece::is_register() const
{
	return !in_memory && code.size() == 1 && code.front().op != LWFP_OP_CONST;
}

bool Piece::is_same_place(const Piece &other) const
{
	return in_memory == other.in_memory &&
	       std::equal(code.begin(), code.end(), other.code.begin(), other.code.end(),
			  [](const lwfp_filter_insn &a, const lwfp_filter_insn &b) {
				  return a.op == b.op && a.imm == b.imm;
			  });
}

Expression address_in(const Location &location, uint64_t offset, uint64_t size)
{
	const Piece *piece = piece_with(location, offset, size);

	return piece && piece->in_memory ? plus(piece->code, offset) : Expression();
}

Expression value_in(const Location &location, uint64_t offset, uint64_t size)
{
	const Piece *piece = piece_with(location, offset, size);

	if (!piece || (piece->in_memory ? !is_loadable(size) : offset + size > WORD))
		return {};
	Expression code = piece->in_memory ? plus(piece->code, offset) : piece->code;

	if (piece->in_memory)
		code.push_back({LWFP_OP_LOAD, 0, size});
	else if (offset)
		code.insert(code.end(), {{LWFP_OP_CONST, 0, offset * 8}, {LWFP_OP_SHR, 0, 0}});
	return code;
}

} // namespace nee
