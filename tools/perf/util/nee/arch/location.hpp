/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_LOCATION_HPP
#define PERF_NEE_ARCH_LOCATION_HPP

#include <vector>

#include "nee/expr/operand.hpp"

namespace nee {

// Some consecutive bytes of an object.
struct Piece {
	static constexpr uint64_t WHOLE = UINT32_MAX;

	Expression code; // leaves their address if in memory, or else their first eight
	bool in_memory = false;
	uint64_t size = WHOLE;

	// Registers are numbered as in arch/x86_64/registers.hpp.
	static Piece in_register(unsigned number, uint64_t size = WHOLE);
	static Piece in_vector(unsigned number, uint64_t size = WHOLE);
	// At an offset from the address that a register holds.
	static Piece behind_register(unsigned number, uint64_t offset = 0);
	bool is_register() const;
	bool is_same_place(const Piece &other) const;
};

// Where an object is at one instruction. A piece with no code was optimized out.
using Location = std::vector<Piece>;

// Both leave an empty expression if the bytes are not all in one piece of the right kind.
Expression address_in(const Location &location, uint64_t offset, uint64_t size);
// The bits above `size` bytes are arbitrary.
Expression value_in(const Location &location, uint64_t offset, uint64_t size);

// Adds an offset to what `code` leaves, unless it is empty.
Expression plus(Expression code, uint64_t offset);
// Whether LWFP_OP_LOAD can read that many bytes.
bool is_loadable(uint64_t size);

} // namespace nee

#endif
