/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_EXPR_OPERAND_HPP
#define PERF_NEE_EXPR_OPERAND_HPP

#include <cstdint>
#include <linux/lwfp.h>
#include <memory>
#include <string>
#include <vector>

namespace nee {

// In postfix order, for the kernel to evaluate at a hit. Unless noted, it leaves one value.
using Expression = std::vector<lwfp_filter_insn>;

struct ValueType {
	enum class Kind : uint8_t {
		Unsigned,
		Signed,
		Hex, // an address, or a number asked for in hexadecimal
		Bool,
		Char,
		Float,
		String,
		Bytes
	};

	Kind kind{Kind::Hex};
	uint32_t size = 8; // in bytes; for String and Bytes, the most to read
	std::string name;  // as the source declares it; may be empty
};

class TaggedValue;

// What a hit's value is called, and how to show it.
struct Field {
	std::string name;
	ValueType type;
	std::string problem; // why it cannot be had at this site; usually empty
	std::shared_ptr<const TaggedValue> tagged = nullptr; // if its type varies from hit to hit
	std::vector<ValueType> parts = {}; // what a hit carries for that, once it is emitted
};

// A value that exists at a site: a USDT argument, a parameter or a fetch.
struct Operand : Field {
	// Empty if there is a problem. An integer is extended to 64 bits as its
	// type says, and a Float leaves its bits. A String leaves its address, and
	// Bytes leave an address and then a length.
	Expression code;
};

using Operands = std::vector<Operand>;

} // namespace nee

#endif
