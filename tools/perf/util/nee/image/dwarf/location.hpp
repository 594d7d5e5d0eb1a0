/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_LOCATION_HPP
#define PERF_NEE_IMAGE_DWARF_LOCATION_HPP

#include <elfutils/libdw.h>
#include <optional>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// As DWARF numbers them.
enum DwarfRegister : uint8_t {
	DWARF_RAX = 0,
	DWARF_RDX = 1,
	DWARF_RCX = 2,
	DWARF_RSI = 4,
	DWARF_RDI = 5,
	DWARF_RBP = 6,
	DWARF_RSP = 7,
	DWARF_R8 = 8,
	DWARF_R9 = 9,
	DWARF_XMM0 = 17
};

// Some consecutive bytes of an object.
struct Piece {
	static constexpr uint64_t WHOLE = UINT32_MAX;

	Expression code; // leaves their address if in memory, or else their first eight
	bool in_memory = false;
	uint64_t size = WHOLE;

	static Piece in_register(unsigned number, uint64_t size = WHOLE);
	// At an offset from the address that a register holds.
	static Piece behind_register(unsigned number, uint64_t offset = 0);
	bool is_register() const;
};

// Where an object is at one instruction. A piece with no code was optimized out.
using Location = std::vector<Piece>;

// Both leave an empty expression if the bytes are not all in one piece of the right kind.
Expression address_in(const Location &location, uint64_t offset, uint64_t size);
// The bits above `size` bytes are arbitrary.
Expression value_in(const Location &location, uint64_t offset, uint64_t size);

// An instruction of a function that has DWARF.
struct DwarfSite {
	Dwarf_Die function;
	uint64_t address; // as linked
	uint64_t bias;
	bool at_entry;
	Dwarf_CFI *frames; // may be null
};

// Where DWARF says that a parameter is. Fails if that is not yet true at the site.
Result<Location> described_location(Dwarf_Die parameter, const DwarfSite &site);

} // namespace nee

#endif
