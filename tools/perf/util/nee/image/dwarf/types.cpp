// SPDX-License-Identifier: GPL-2.0
/*
 * Flattens a DWARF type into a Shape: the numbers and pointers in it, with their offsets, and the
 * properties that decide how it is passed. The DWARF may be hostile, so depth and size are limited.
 */
#include "nee/image/dwarf/types.hpp"

#include <algorithm>
#include <dwarf.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

using Kind = ValueType::Kind;

constexpr unsigned MAX_NESTING = 32;
constexpr unsigned MAX_PARTS = 4096;
constexpr size_t MAX_SCALARS = 64;
constexpr uint64_t MAX_SIZE = 1 << 30;
constexpr uint32_t STRING_BYTES = 256;
// Go's attribute for the reflect.Kind of a type.
constexpr unsigned AT_GO_KIND = 0x2900;
constexpr uint64_t GO_STRING = 24;
constexpr uint64_t WORD = sizeof(uint64_t);

// Without its typedefs and qualifiers; nothing for void.
std::optional<Dwarf_Die> bare_type_of(Dwarf_Die typed)
{
	auto type = referenced_die(typed, DW_AT_type);

	if (!type || dwarf_peel_type(&*type, &*type))
		return std::nullopt;
	// With -fdebug-types-section, a stub stands for the definition.
	return referenced_die(*type, DW_AT_signature).value_or(*type);
}

std::string spelling_of(Dwarf_Die typed, unsigned depth = 0)
{
	auto type = referenced_die(typed, DW_AT_type);

	if (!type || depth == MAX_NESTING)
		return "void";
	if (std::string name = die_name(*type); !name.empty())
		return name;
	const std::string inner = spelling_of(*type, depth + 1);
	const bool after_pointer = ends_with(inner, "*");

	switch (dwarf_tag(&*type)) {
	case DW_TAG_pointer_type:
		return inner + (after_pointer ? "*" : " *");
	case DW_TAG_reference_type:
		return inner + (after_pointer ? "&" : " &");
	case DW_TAG_rvalue_reference_type:
		return inner + (after_pointer ? "&&" : " &&");
	case DW_TAG_const_type:
		return after_pointer ? inner : "const " + inner;
	case DW_TAG_volatile_type:
	case DW_TAG_restrict_type:
	case DW_TAG_atomic_type:
		return inner;
	case DW_TAG_array_type:
		return inner + "[]";
	case DW_TAG_subroutine_type:
		return inner + "()";
	default:
		return "{...}";
	}
}

// int8_t and uint8_t are numbers, although they too are encoded as characters.
bool is_char(std::optional<Dwarf_Die> type)
{
	return type && dwarf_tag(&*type) == DW_TAG_base_type && die_name(*type) == "char" &&
	       dwarf_bytesize(&*type) == 1;
}

Kind kind_of_number(Dwarf_Die type)
{
	if (is_char(type))
		return Kind::Char;
	// An enum may leave its encoding to the type beneath it.
	switch (number_attribute(bare_type_of(type).value_or(type), DW_AT_encoding)
			.value_or(DW_ATE_signed)) {
	case DW_ATE_boolean:
		return Kind::Bool;
	case DW_ATE_float:
	case DW_ATE_complex_float:
	case DW_ATE_decimal_float:
		return Kind::Float;
	case DW_ATE_signed:
	case DW_ATE_signed_char:
		return Kind::Signed;
	default:
		return Kind::Unsigned;
	}
}

std::string without_template_arguments(const std::string &name)
{
	return name.substr(0, name.find('<'));
}

// Whether the method is a copy or move constructor of its class.
bool copies_or_moves(Dwarf_Die method, Dwarf_Die owner)
{
	const std::string class_name = die_name(owner);
	std::vector<Dwarf_Die> parameters;

	// A constructor template, whose name has arguments, is never a copy or move constructor.
	if (die_name(method) != without_template_arguments(class_name))
		return false;
	for (Dwarf_Die child : children_of(method)) {
		if (dwarf_tag(&child) == DW_TAG_formal_parameter &&
		    !flag_attribute(child, DW_AT_artificial))
			parameters.push_back(child);
	}
	auto reference = parameters.size() == 1 ? bare_type_of(parameters.front()) : std::nullopt;

	if (!reference || dwarf_tag(&*reference) == DW_TAG_pointer_type)
		return false;
	const auto source = bare_type_of(*reference);

	return source && die_name(*source) == class_name;
}

// The Itanium C++ ABI's "non-trivial for the purposes of calls", by its own methods alone.
bool has_nontrivial_methods(Dwarf_Die type, const std::vector<Dwarf_Die> &children)
{
	bool deleted_copy = false, usable_copy = false;

	for (Dwarf_Die child : children) {
		if (number_attribute(child, DW_AT_virtuality).value_or(0))
			return true;
		if (dwarf_tag(&child) != DW_TAG_subprogram)
			continue;
		const bool copies = copies_or_moves(child, type);
		const bool deleted = flag_attribute(child, DW_AT_deleted);

		deleted_copy |= copies && deleted;
		usable_copy |= copies && !deleted;
		if ((copies || starts_with(die_name(child), "~")) && !deleted &&
		    !flag_attribute(child, DW_AT_artificial) &&
		    number_attribute(child, DW_AT_defaulted) != uint64_t(DW_DEFAULTED_in_class))
			return true;
	}
	return deleted_copy && !usable_copy;
}

// Walks a type and its members, and adds what it finds to a Shape.
class Survey {
public:
	explicit Survey(Shape &shape) : shape_(shape) {}

	// Returns the size of the part.
	uint64_t add(Dwarf_Die typed, const std::string &path, uint64_t offset, unsigned depth)
	{
		auto type = bare_type_of(typed);
		Dwarf_Word size = 0;

		if (!type || depth == MAX_NESTING || ++parts_ > MAX_PARTS ||
		    (!dwarf_aggregate_size(&*type, &size) && size > MAX_SIZE))
			return give_up();
		for (Dwarf_Die die : {typed, *type})
			align(number_attribute(die, DW_AT_alignment).value_or(1));
		Scalar scalar{path, offset, {Kind::Hex, WORD, spelling_of(typed)}, WORD};

		switch (dwarf_tag(&*type)) {
		case DW_TAG_pointer_type:
			if (is_char(bare_type_of(*type)))
				scalar.type = {Kind::String, STRING_BYTES, scalar.type.name};
			return add_scalar(scalar);
		case DW_TAG_ptr_to_member_type:
			return add_member_pointer(*type, scalar);
		case DW_TAG_reference_type:
		case DW_TAG_rvalue_reference_type:
		case DW_TAG_unspecified_type: // nullptr_t
		case DW_TAG_subroutine_type:  // Go's func, which is a pointer
			return add_scalar(scalar);
		case DW_TAG_base_type:
		case DW_TAG_enumeration_type:
			scalar.size = size;
			add_number(*type, scalar);
			return size;
		case DW_TAG_array_type:
			add_array(*type, offset, size, depth);
			return size;
		case DW_TAG_union_type:
			shape_.plain = false;
			[[fallthrough]];
		case DW_TAG_structure_type:
		case DW_TAG_class_type:
			add_members(*type, path, offset, depth);
			if (number_attribute(*type, AT_GO_KIND) == GO_STRING ||
			    (!depth && shape_.name == "&str"))
				mark_text(scalar);
			return size;
		default:
			return give_up();
		}
	}

private:
	uint64_t give_up()
	{
		shape_.known = shape_.plain = false;
		return 0;
	}

	void align(uint64_t bytes) { shape_.alignment = std::max(shape_.alignment, bytes); }

	uint64_t add_scalar(const Scalar &scalar)
	{
		shape_.packed |= scalar.offset % scalar.size != 0;
		align(scalar.size);
		if (shape_.scalars.size() < MAX_SCALARS)
			shape_.scalars.push_back(scalar);
		if (shape_.scalars.size() == MAX_SCALARS || scalar.size > WORD)
			shape_.plain = false;
		return scalar.size;
	}

	// The last two scalars are the address and the length of the text `whole`.
	void mark_text(Scalar whole)
	{
		std::vector<Scalar> &scalars = shape_.scalars;

		if (scalars.size() < 2 || scalars.end()[-2].offset != whole.offset)
			return;
		whole.type = {Kind::Bytes, STRING_BYTES, whole.type.name};
		whole.starts_text = true;
		scalars.end()[-2] = whole;
	}

	uint64_t add_pair(Scalar half, const char *first, const char *second)
	{
		const std::string path = half.path;

		half.path = path + first;
		add_scalar(half);
		half.path = path + second;
		half.offset += half.size;
		return 2 * add_scalar(half);
	}

	uint64_t add_member_pointer(Dwarf_Die type, const Scalar &scalar)
	{
		auto member = bare_type_of(type);

		return member && dwarf_tag(&*member) == DW_TAG_subroutine_type
			       ? add_pair(scalar, ".function", ".adjustment")
			       : add_scalar(scalar);
	}

	void add_number(Dwarf_Die type, Scalar scalar)
	{
		const bool complex =
			number_attribute(type, DW_AT_encoding) == uint64_t(DW_ATE_complex_float);

		scalar.size /= complex ? 2 : 1;
		scalar.type.kind = kind_of_number(type);
		scalar.type.size = scalar.size;
		if (!scalar.size)
			return;
		if (scalar.type.kind == Kind::Float && scalar.size > WORD)
			(contains(die_name(type), "128") ? shape_.vector : shape_.x87) = true;
		if (scalar.type.kind == Kind::Float && scalar.size < sizeof(float))
			shape_.plain = false;
		if (complex)
			add_pair(scalar, ".real", ".imag");
		else
			add_scalar(scalar);
	}

	void add_array(Dwarf_Die type, uint64_t offset, uint64_t size, unsigned depth)
	{
		shape_.aggregate = true;
		shape_.plain = false;
		if (flag_attribute(type, DW_AT_GNU_vector)) {
			shape_.vector |= size > WORD;
			if (size)
				add_scalar({"", offset, {Kind::Float, WORD, ""}, size});
			return;
		}
		// Elements past the first 16 bytes do not affect how an object is passed.
		for (uint64_t at = 0, step = 1; step && at < std::min(size, 2 * WORD); at += step) {
			step = add(type, "", offset + at, depth + 1);
			shape_.long_array |= step < size;
		}
	}

	void add_member(Dwarf_Die member, const std::string &path, uint64_t offset, unsigned depth)
	{
		const std::string name = die_name(member);

		offset += number_attribute(member, DW_AT_data_member_location).value_or(0);
		if (const auto bits = number_attribute(member, DW_AT_bit_size)) {
			const auto first = number_attribute(member, DW_AT_data_bit_offset);

			shape_.plain = false;
			for (const uint64_t bit :
			     {first.value_or(0), first ? *first + *bits - 1 : 0})
				add_scalar({"", offset + bit / 8, {}, 1});
			return;
		}
		add(member, name.empty() ? path : path + "." + name, offset, depth + 1);
	}

	void add_members(Dwarf_Die type, const std::string &path, uint64_t offset, unsigned depth)
	{
		const std::vector<Dwarf_Die> children = children_of(type);
		const auto convention = number_attribute(type, DW_AT_calling_convention);

		shape_.aggregate = true;
		if (dwarf_hasattr(&type, DW_AT_declaration)) {
			// A class that is only declared is passed by reference if it has a vtable,
			// which is gcc's only reason to omit a definition. clang also omits
			// libstdc++'s string.
			shape_.by_reference |=
				from_gcc(type) || starts_with(die_name(type), "basic_string<");
			give_up();
			return;
		}
		// clang states how a class is passed, and for the outermost one that is final.
		const bool nontrivial = convention ? *convention == DW_CC_pass_by_reference
						   : has_nontrivial_methods(type, children);

		for (Dwarf_Die child : children) {
			const int tag = dwarf_tag(&child);

			if (tag == DW_TAG_variant_part)
				shape_.plain = false;
			if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
			    !dwarf_hasattr(&child, DW_AT_declaration) && parts_ <= MAX_PARTS)
				add_member(child, path, offset, depth);
		}
		shape_.by_reference = nontrivial || (shape_.by_reference && (depth || !convention));
	}

	Shape &shape_;
	unsigned parts_ = 0;
};

} // namespace

std::optional<Shape> shape_of(Dwarf_Die typed)
{
	Shape shape{};

	if (!bare_type_of(typed))
		return std::nullopt;
	shape.name = spelling_of(typed);
	shape.size = Survey(shape).add(typed, "", 0, 0);
	return shape;
}

std::optional<Dwarf_Die> referenced_die(Dwarf_Die die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Die target;

	if (!dwarf_formref_die(dwarf_attr_integrate(&die, attribute, &found), &target))
		return std::nullopt;
	return target;
}

std::optional<uint64_t> number_attribute(Dwarf_Die die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr_integrate(&die, attribute, &found), &number))
		return std::nullopt;
	return number;
}

bool flag_attribute(Dwarf_Die die, unsigned attribute)
{
	Dwarf_Attribute found;
	bool flag;

	return !dwarf_formflag(dwarf_attr_integrate(&die, attribute, &found), &flag) && flag;
}

std::string die_name(Dwarf_Die die)
{
	const char *name = dwarf_diename(&die);

	return name ? name : "";
}

std::vector<Dwarf_Die> children_of(Dwarf_Die die)
{
	std::vector<Dwarf_Die> children;
	Dwarf_Die child;

	for (int end = dwarf_child(&die, &child); !end; end = dwarf_siblingof(&child, &child))
		children.push_back(child);
	return children;
}

bool from_gcc(Dwarf_Die die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die unit;
	const char *producer = dwarf_formstring(
		dwarf_attr(dwarf_diecu(&die, &unit, nullptr, nullptr), DW_AT_producer, &attribute));

	return producer && starts_with(producer, "GNU ");
}

} // namespace nee
