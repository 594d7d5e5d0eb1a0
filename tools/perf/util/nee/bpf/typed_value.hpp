/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_TYPED_VALUE_HPP
#define PERF_NEE_BPF_TYPED_VALUE_HPP

#include <string>
#include <string_view>
#include <vector>

#include "nee/expr/operand.hpp"

struct btf;

namespace nee {

// A key or a value of a BPF map, taken apart.
struct TypedValue {
	enum class Shape {
		Scalar,
		Array,
		Record
	};

	Shape shape{Shape::Scalar};
	std::string name; // of a record's member
	ValueType type;
	uint64_t number = 0;
	std::string text; // of a String
	std::vector<TypedValue> parts;
};

// There is one copy for each CPU, or just one. Numbers are summed; anything else is
// taken from the first copy that is not zero. Without a type the bytes are one
// number if they are as many as an integer has, and otherwise an array.
TypedValue decode_value(const btf *types, uint32_t type,
			const std::vector<std::string_view> &copies);

} // namespace nee

#endif
