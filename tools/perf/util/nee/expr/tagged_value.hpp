/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_EXPR_TAGGED_VALUE_HPP
#define PERF_NEE_EXPR_TAGGED_VALUE_HPP

#include <optional>
#include <string_view>

#include "nee/expr/operand.hpp"

namespace nee {

// An argument of a dynamic language, whose type is known only at each hit. Its Operand's own
// code gives it as an integer, and is unknown if it is none. Its runtime supplies the rest.
//
// A value may be stored in pieces, and a site's program is too short always to follow them.
// What it does not reach is shown as cut off, and makes a comparison unknown.
class TaggedValue {
public:
	static constexpr int MAX_DEPTH = 3;

	// What a hit holds for one of parts().
	struct Part {
		bool known = false;
		uint64_t number = 0;
		std::string_view bytes;
	};

	// What it proved to be.
	struct Decoded {
		ValueType type{};
		uint64_t number = 0;
		std::string text = {};	// of a String
		bool truncated = false; // the String is longer
		bool is_nil =
			false; // there is no value, and `text` is the language's word for that
	};

	virtual ~TaggedValue() = default;

	// What a hit must carry for it to be shown, following pieces to that depth.
	virtual Operands parts(int depth) const = 0;
	virtual std::optional<Decoded> decode(const std::vector<Part> &parts) const = 0;
	// As Bytes, which are unknown unless it is a string.
	virtual Operand as_text() const = 0;

	// These leave 1 or 0, and 0 for a value of any other type.
	virtual Expression is_within(double least, double most) const = 0;
	// If `thorough`, it follows pieces one step.
	virtual Expression is_text(std::string_view text, bool thorough) const = 0;
	// For a word such as true or null. Empty if the language has no such word.
	virtual Expression is_constant(std::string_view word) const = 0;
};

} // namespace nee

#endif
