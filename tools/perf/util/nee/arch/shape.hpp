/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_SHAPE_HPP
#define PERF_NEE_ARCH_SHAPE_HPP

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
	bool starts_text = false; // it points to text, and the next scalar is the length
};

// What a calling convention needs to know of a type, and what is needed to show a value of it.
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
	bool long_array = false;   // it has an array of more than one element
	bool x87 = false;	   // it has a long double
	bool vector = false;	   // it has something that fills an XMM register or more
};

} // namespace nee

#endif
