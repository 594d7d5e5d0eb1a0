// SPDX-License-Identifier: GPL-2.0
/* Walks a BTF type and the bytes of a map's key or value together, for all CPUs at once. */
#include "nee/bpf/typed_value.hpp"

#include <algorithm>
#include <bpf/btf.h>
#include <cstring>

namespace nee {
namespace {

using Kind = ValueType::Kind;
using Shape = TypedValue::Shape;

// The kernel's own limit. It may not have seen these types, so they may be circular.
constexpr int MAX_DEPTH = 32;
constexpr size_t WORD_BITS = 64;

template <typename Float>
uint64_t add_floats(uint64_t left, uint64_t right)
{
	Float sum, part;
	memcpy(&sum, &left, sizeof(sum));
	memcpy(&part, &right, sizeof(part));
	sum += part;
	memcpy(&left, &sum, sizeof(sum));
	return left;
}

uint64_t merge(const ValueType &type, uint64_t total, uint64_t part)
{
	if (type.kind == Kind::Unsigned || type.kind == Kind::Signed)
		return total + part;
	if (type.kind == Kind::Float)
		return (type.size == sizeof(float) ? add_floats<float> : add_floats<double>)(total,
											     part);
	return total ?: part;
}

// Positions and widths are in bits.
class Decoder {
public:
	Decoder(const btf *types, const std::vector<std::string_view> &copies)
		: types_(types), copies_(copies)
	{
	}

	TypedValue untyped(size_t at, size_t size) const
	{
		if (size == 1 || size == 2 || size == 4 || size == 8)
			return scalar(Kind::Unsigned, at, size * 8);
		TypedValue bytes;
		bytes.shape = Shape::Array;
		for (size_t index = 0; index < size; index++)
			bytes.parts.push_back(scalar(Kind::Hex, at + index * 8, 8));
		return bytes;
	}

	TypedValue decode(uint32_t id, size_t at, size_t bit_field, int depth) const
	{
		const btf_type *type = btf__type_by_id(types_, btf__resolve_type(types_, id));
		const int64_t size = btf__resolve_size(types_, id);
		const size_t width = bit_field ?: size * 8;
		if (!type || size < 0 || depth > MAX_DEPTH || at + width > copies_[0].size() * 8)
			return untyped(at, 0);
		if (btf_is_array(type))
			return array(*btf_array(type), at, depth);
		if (btf_is_composite(type) || btf_is_datasec(type))
			return record(type, at, depth);
		if (!width || width > WORD_BITS)
			return untyped(at, width / 8);
		if (btf_is_any_enum(type))
			return enumerator(type, at, width);
		if (btf_is_float(type))
			return scalar(Kind::Float, at, width);
		if (!btf_is_int(type))
			return scalar(Kind::Hex, at, width);
		if (btf_int_encoding(type) & BTF_INT_BOOL)
			return scalar(Kind::Bool, at, width);
		return scalar(btf_int_encoding(type) & BTF_INT_SIGNED ? Kind::Signed
								      : Kind::Unsigned,
			      at, width);
	}

private:
	std::string name_at(uint32_t offset) const
	{
		return btf__name_by_offset(types_, offset) ?: "";
	}

	TypedValue scalar(Kind kind, size_t at, size_t width) const
	{
		TypedValue value;
		value.type = {kind, uint32_t(width / 8), {}};
		const size_t unused = WORD_BITS - width;
		for (const std::string_view copy : copies_) {
			unsigned __int128 bytes = 0;
			memcpy(&bytes, &copy[at / 8], (at % 8 + width + 7) / 8);
			const uint64_t top = uint64_t(bytes >> at % 8) << unused;
			value.number = merge(value.type, value.number,
					     kind == Kind::Signed ? int64_t(top) >> unused
								  : top >> unused);
		}
		return value;
	}

	static TypedValue string(std::string_view text)
	{
		TypedValue value;
		value.type = {Kind::String, UINT32_MAX, {}};
		value.text = text;
		return value;
	}

	TypedValue enumerator(const btf_type *type, size_t at, size_t width) const
	{
		TypedValue value = scalar(Kind::Hex, at, width);
		const uint64_t mask = UINT64_MAX >> (WORD_BITS - width);
		for (int index = 0; index < btf_vlen(type); index++) {
			const bool wide = btf_is_enum64(type);
			const uint64_t number = wide ? btf_enum64_value(btf_enum64(type) + index)
						     : btf_enum(type)[index].val;
			if ((number & mask) == value.number)
				return string(name_at(wide ? btf_enum64(type)[index].name_off
							   : btf_enum(type)[index].name_off));
		}
		value.type.kind = Kind::Unsigned;
		return value;
	}

	TypedValue array(const struct btf_array &array, size_t at, int depth) const
	{
		const btf_type *element =
			btf__type_by_id(types_, btf__resolve_type(types_, array.type));
		if (element && btf_is_int(element) && name_at(element->name_off) == "char") {
			std::string_view text;
			for (size_t cpu = 0; cpu < copies_.size() && text.empty(); cpu++) {
				text = copies_[cpu].substr(at / 8, array.nelems);
				text = text.substr(0, text.find('\0'));
			}
			return string(text);
		}

		TypedValue value;
		value.shape = Shape::Array;
		const int64_t step = btf__resolve_size(types_, array.type) * 8;
		for (size_t index = 0; step > 0 && index < array.nelems; index++)
			value.parts.push_back(decode(array.type, at + index * step, 0, depth + 1));
		return value;
	}

	// A section's variables count as its members.
	TypedValue record(const btf_type *type, size_t at, int depth) const
	{
		TypedValue value;
		value.shape = Shape::Record;
		for (int index = 0; index < btf_vlen(type); index++) {
			TypedValue part;
			if (btf_is_datasec(type)) {
				const btf_var_secinfo &place = btf_var_secinfos(type)[index];
				const btf_type *variable = btf__type_by_id(types_, place.type);
				part = decode(place.type, at + place.offset * 8UL, 0, depth + 1);
				part.name = variable ? name_at(variable->name_off) : "";
			} else {
				const btf_member &member = btf_members(type)[index];
				part = decode(member.type, at + btf_member_bit_offset(type, index),
					      btf_member_bitfield_size(type, index), depth + 1);
				part.name = name_at(member.name_off);
			}
			// The members of an anonymous struct or union count as its parent's.
			if (part.name.empty())
				value.parts.insert(value.parts.end(), part.parts.begin(),
						   part.parts.end());
			else
				value.parts.push_back(std::move(part));
		}
		return value;
	}

	const btf *types_;
	const std::vector<std::string_view> &copies_;
};

} // namespace

TypedValue decode_value(const btf *types, uint32_t type,
			const std::vector<std::string_view> &copies)
{
	const Decoder decoder(types, copies);
	return types && type ? decoder.decode(type, 0, 0, 0) : decoder.untyped(0, copies[0].size());
}

} // namespace nee
