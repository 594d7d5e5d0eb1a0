// SPDX-License-Identifier: GPL-2.0
/*
 * A JavaScript value is a small integer, or points to an object whose map gives its type. The
 * object may have moved by the time the tool hears of the hit, so the hit carries a copy of its
 * start. A string is flat, or else refers to others: a rope joins two, a slice is part of one,
 * and a thin string stands for one. A hit follows those references a few steps, along
 * the first parts of ropes, since a + b + c is ((a + b) + c).
 *
 * A site's program has no branches. It reads all that the value could need, of which most is
 * unreadable or meaningless, and decode() picks from that.
 */
#include "nee/env/runtimes/v8/v8_values.hpp"

#include <algorithm>
#include <cmath>

#include "nee/base/utf16.hpp"
#include "nee/expr/tagged_value.hpp"
#include "nee/expr/term.hpp"

namespace nee {
namespace {

using namespace v8;
using Kind = ValueType::Kind;

constexpr uint32_t TEXT_BYTES = 256;
// What parse_filter() allows, before it asks for a test that is not thorough.
constexpr size_t MAX_THOROUGH_INSNS = 212;
// V8 copies a shorter string, and makes no rope or slice of it.
constexpr size_t SHORTEST_INDIRECT = 13;

// These take a tagged pointer.

Term address_in(const Term &object, uint64_t offset)
{
	return object + (offset - POINTER_TAG);
}

Term field(const Term &object, uint64_t offset, uint64_t size = sizeof(uint64_t))
{
	return object.load(offset - POINTER_TAG, size);
}

Term length_of(const Term &string)
{
	return field(string, STRING_LENGTH, sizeof(uint32_t));
}

// The top half of a Smi.
Term offset_of(const Term &slice)
{
	return field(slice, STRING_SECOND + sizeof(uint32_t), sizeof(uint32_t));
}

Term has_text(const Term &flat, const StoredText &text)
{
	return flat.has_at(STRING_BODY - POINTER_TAG, text.bytes);
}

uint64_t bits_of(double number)
{
	uint64_t bits;
	memcpy(&bits, &number, sizeof(bits));
	return bits;
}

Operand bytes_at(const Term &address, const Term &length, uint32_t most)
{
	return {{{}, {Kind::Bytes, most, {}}, {}}, address.then(length)};
}

class V8Value final : public TaggedValue {
public:
	V8Value(Expression word, std::shared_ptr<const V8Roots> roots, const V8Layout &layout)
		: word_(std::move(word)), roots_(std::move(roots)), map_type_(layout.map_type),
		  number_map_(roots_->map_for(layout.types.number))
	{
	}

	Term as_integer() const
	{
		return word_.with(LWFP_OP_SAR, SMI_SHIFT) * (!is_object()).or_unknown();
	}

	Operands parts(int depth) const override
	{
		constexpr uint32_t SIZE = STRING_BODY + TEXT_BYTES;
		// What follows a page of the heap may be unmapped.
		const Term to_end_of_page = (word_.then(LWFP_OP_NEG) & (HEAP_PAGE_BYTES - 1)) + 1;
		Operands parts{{{}, word_}, bytes_at(address_in(word_, 0), to_end_of_page, SIZE)};
		if (depth)
			parts.push_back(
				bytes_at(address_in(first(), STRING_BODY) + offset_of(word_),
					 TEXT_BYTES, TEXT_BYTES));
		for (Term rope = word_; depth--; rope = field(rope, STRING_BODY)) {
			for (const uint32_t half : {STRING_BODY, STRING_SECOND})
				parts.push_back(
					bytes_at(address_in(field(rope, half), 0), SIZE, SIZE));
		}
		return parts;
	}

	std::optional<Decoded> decode(const std::vector<Part> &parts) const override
	{
		if (!parts[WORD].known)
			return std::nullopt;
		const uint64_t word = parts[WORD].number;
		if (!(word & POINTER_TAG))
			return Decoded{{Kind::Signed, 8, {}}, uint64_t(int64_t(word) >> SMI_SHIFT)};
		for (const auto &[name, constant] : roots_->constants) {
			if (word == constant && (name == "true" || name == "false"))
				return Decoded{{Kind::Bool, 1, {}}, name == "true"};
			if (word == constant)
				return Decoded{{}, 0, std::string(name), false, true};
		}
		const std::string_view object = parts[OBJECT].bytes;
		const auto number = value_in<uint64_t>(object, NUMBER_VALUE);
		if (!number)
			return std::nullopt;
		if (value_in<uint64_t>(object) == number_map_)
			return Decoded{{Kind::Float, sizeof(double), {}}, *number};
		if (type_in(object) >= FIRST_NON_STRING)
			return Decoded{{}, word};
		const std::u16string text = text_in(parts, object, FIRST);
		return Decoded{{Kind::String, UINT32_MAX, {}},
			       0,
			       to_utf8(text),
			       text.size() < length_in(object)};
	}

	Operand as_text() const override
	{
		const Term flat = word_ + (first() - word_) * (type_of(word_) & INDIRECT);
		const Term is_whole = is_string() && is_flat(flat, true) &&
				      length_of(flat).with(LWFP_OP_GE, length_of(word_));
		return bytes_at(address_in(flat, STRING_BODY) + slice_offset(),
				length_of(word_) * is_whole.or_unknown(), TEXT_BYTES);
	}

	Expression is_within(double least, double most) const override
	{
		const double low = std::max<double>(std::ceil(least), INT32_MIN);
		const double high = std::min<double>(std::floor(most), INT32_MAX);
		// The bits of doubles of one sign are in the order of their magnitudes.
		const Term bits = field(word_, NUMBER_VALUE);
		const Term above =
			bits.is_from(bits_of(least > 0 ? least : 0.0), bits_of(fabs(most)));
		const Term below =
			bits.is_from(bits_of(most < 0 ? most : -0.0), bits_of(-fabs(least)));
		Term number = is_object() && field(word_, 0).is(number_map_) &&
			      (least > 0  ? above
			       : most < 0 ? below
					  : above || below);
		if (low > high)
			return number;
		return (!is_object() && word_.is_from(uint64_t(int64_t(low)) << SMI_SHIFT,
						      uint64_t(int64_t(high)) << SMI_SHIFT)) ||
		       number;
	}

	Expression is_text(std::string_view utf8, bool thorough) const override
	{
		const StoredText text(utf8);
		const Term may_be = is_object() && length_of(word_).is(text.length) && is_string();
		const Term flat = is_flat(word_, text.one_byte);
		const Term same = has_text(word_, text);
		if (!thorough)
			return may_be && flat.or_unknown() && same;

		// A rope that has been flattened has all its text in its first part.
		const auto or_in_first = [&](const Term &has_right_shape, const Term &start) {
			const Term is_whole = has_right_shape && is_flat(first(), text.one_byte) &&
					      length_of(first()).with(LWFP_OP_GE, text.length);
			return may_be && ((flat && same) || (!flat && is_whole.or_unknown() &&
							     has_text(start, text)));
		};
		const Term with_slices = or_in_first(
			type_of(word_) & INDIRECT, first() + slice_offset() * (1 + !text.one_byte));
		// Each word that is compared needs a slice's offset anew, so a long text has no
		// room.
		if (text.length >= SHORTEST_INDIRECT && with_slices.size() <= MAX_THOROUGH_INSNS)
			return with_slices;
		// The mask makes a thin string look like a rope.
		return or_in_first((type_of(word_) & (SHAPE_MASK ^ ROPE ^ THIN)).is(ROPE), first());
	}

	Expression is_constant(std::string_view word) const override
	{
		const auto found = roots_->constants.find(word);
		return found == roots_->constants.end() ? Expression() : word_.is(found->second);
	}

private:
	// The order of parts(). The last two come again for each step in depth.
	enum {
		WORD,
		OBJECT,
		SLICED,
		FIRST,
		SECOND
	};

	Term is_object() const { return word_ & POINTER_TAG; }
	Term type_of(const Term &object) const
	{
		return field(field(object, 0), map_type_, sizeof(uint16_t));
	}
	Term is_string() const { return type_of(word_).with(LWFP_OP_LT, FIRST_NON_STRING); }
	Term is_flat(const Term &string, bool one_byte) const
	{
		return (type_of(string) & (ONE_BYTE | SHAPE_MASK)).is(one_byte ? ONE_BYTE : FLAT);
	}
	Term first() const { return field(word_, STRING_BODY); }
	// Zero unless it is a slice.
	Term slice_offset() const
	{
		return offset_of(word_) * (type_of(word_) & SHAPE_MASK).is(SLICE);
	}

	// These are for the copy of an object.
	uint32_t type_in(std::string_view object) const
	{
		const auto map = roots_->types.find(value_in<uint64_t>(object).value_or(0));
		return map == roots_->types.end() ? UINT32_MAX : map->second;
	}

	static size_t length_in(std::string_view string)
	{
		return value_in<uint32_t>(string, STRING_LENGTH).value_or(0);
	}

	// Empty unless it is flat.
	std::u16string flat_text_in(std::string_view string) const
	{
		const uint32_t type = type_in(string);
		if (type >= FIRST_NON_STRING || (type & SHAPE_MASK) != FLAT || !length_in(string))
			return {};
		return code_units(string.substr(STRING_BODY), type & ONE_BYTE)
			.substr(0, length_in(string));
	}

	// As much of the string's start as the hit has. `next` is the index of its first part.
	std::u16string text_in(const std::vector<Part> &parts, std::string_view string,
			       size_t next) const
	{
		const uint32_t type = type_in(string), shape = type & SHAPE_MASK;
		if (type >= FIRST_NON_STRING || !(shape & INDIRECT) || next >= parts.size())
			return flat_text_in(string);
		const std::string_view inner = parts[next].bytes;
		std::u16string text = text_in(parts, inner, next + 2);

		if (shape == ROPE && !text.empty() && text.size() == length_in(inner))
			return text + flat_text_in(parts[next + 1].bytes);
		if (shape != SLICE)
			return text;
		if (next == FIRST && !text.empty() && (type_in(inner) & ONE_BYTE))
			return code_units(parts[SLICED].bytes, true).substr(0, length_in(string));
		const size_t offset =
			value_in<uint64_t>(string, STRING_SECOND).value_or(UINT64_MAX) >> SMI_SHIFT;
		return text.substr(std::min(offset, text.size()), length_in(string));
	}

	const Term word_;
	const std::shared_ptr<const V8Roots> roots_;
	const uint64_t map_type_, number_map_;
};

} // namespace

Operand v8_value(std::string name, Expression word, std::shared_ptr<const V8Roots> roots,
		 const V8Layout &layout)
{
	const auto value = std::make_shared<V8Value>(std::move(word), std::move(roots), layout);
	return {{std::move(name), {Kind::Signed, sizeof(int64_t), {}}, {}, value},
		value->as_integer()};
}

} // namespace nee
