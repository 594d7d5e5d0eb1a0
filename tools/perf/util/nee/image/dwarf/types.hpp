/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_TYPES_HPP
#define PERF_NEE_IMAGE_DWARF_TYPES_HPP

#include <elfutils/libdw.h>
#include <optional>
#include <string>
#include <vector>

#include "nee/expr/operand.hpp"

namespace nee {

// A number or pointer within an object.
struct Scalar {
	std::string path; // ".a.b" for a member; empty for the object itself
	uint64_t offset;
	ValueType type; // a long double, a vector or a 128-bit number has more than 8 bytes
	uint64_t size;
};

// What a type is made of, as far as passing and showing it go.
struct Shape {
	std::string name; // as the source would spell it
	uint64_t size = 0;
	uint64_t alignment = 1;
	std::vector<Scalar> scalars; // of a large object, only the first
	bool known = true;	     // DWARF defines all of it, within our limits
	bool aggregate = false;
	bool plain = true;	   // it is its scalars: no union, array, bit field or wide number
	bool packed = false;	   // a scalar is misaligned
	bool by_reference = false; // a C++ class that cannot be copied as bytes
	bool x87 = false;	   // it has a long double
	bool vector = false;	   // it has something that fills an XMM register or more
};

// Of a parameter, or of a function's result; nothing for void.
std::optional<Shape> shape_of(Dwarf_Die typed);

// These follow abstract origins and specifications.
std::optional<Dwarf_Die> referenced_die(Dwarf_Die die, unsigned attribute);
std::optional<uint64_t> number_attribute(Dwarf_Die die, unsigned attribute);
bool flag_attribute(Dwarf_Die die, unsigned attribute);
std::string die_name(Dwarf_Die die);

std::vector<Dwarf_Die> children_of(Dwarf_Die die);
// Whether the die is from gcc, and not from a compiler built on LLVM, or another.
bool from_gcc(Dwarf_Die die);

} // namespace nee

#endif
