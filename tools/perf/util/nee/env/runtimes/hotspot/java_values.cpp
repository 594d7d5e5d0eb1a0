// SPDX-License-Identifier: GPL-2.0
/*
 * Compiled Java takes integers and references in C's registers shifted by one, floats in %xmm0 to
 * %xmm7, and the rest in a word each above the return address. The interpreter has them in its
 * local variables, which run down from %r14. Both leave a result in %rax or %xmm0.
 *
 * A String points to an array of bytes, and has a field that says whether they are Latin-1 or
 * UTF-16. A hit reads them between two safepoints, so the collector cannot move them meanwhile.
 */
#include "nee/env/runtimes/hotspot/java_values.hpp"

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/base/utf16.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/java_names.hpp"
#include "nee/expr/statements.hpp"
#include "nee/expr/tagged_value.hpp"
#include "nee/expr/term.hpp"

namespace nee {
namespace {

using Kind = ValueType::Kind;

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint8_t INTEGER_REGISTERS[] = {PERF_REG_X86_SI, PERF_REG_X86_DX, PERF_REG_X86_CX,
					 PERF_REG_X86_R8, PERF_REG_X86_R9, PERF_REG_X86_DI};
constexpr size_t FLOAT_REGISTERS = 8;
constexpr uint32_t TEXT_BYTES = 1000;
constexpr unsigned CODER_SHIFT = 32;

// How this JVM lays out a String.
struct StringLayout {
	uint64_t value, coder;	// in the String
	uint64_t length, bytes; // in the array
	bool compressed;	// references take four bytes...
	uint64_t base, shift;	// ...and are expanded with these
	bool compact;		// Latin-1 is used where it can be

	static std::optional<StringLayout> read(const Process &process, const HotspotLayout &layout)
	{
		const JavaMethods metadata(process, layout);
		const uint64_t klass = word_at(process, layout.string_class);
		const auto is_on = [&](uint64_t flag) {
			return value_at<uint8_t>(process, flag) == 1;
		};
		const uint64_t length = is_on(layout.compact_headers)	   ? 8
					: is_on(layout.compressed_classes) ? 12
									   : 16;
		const uint64_t end = length + sizeof(uint32_t);
		const StringLayout string{metadata.field_offset(klass, "value"),
					  metadata.field_offset(klass, "coder"),
					  length,
					  layout.version < 23 ? (end + WORD - 1) & -WORD : end,
					  is_on(layout.compressed_oops),
					  word_at(process, layout.oop_base),
					  uint32_t(word_at(process, layout.oop_shift)),
					  is_on(layout.compact_strings)};

		// ZGC moves objects at any time, and its references need a barrier to follow.
		if (!string.value || !string.coder || is_on(layout.z_collector))
			return std::nullopt;
		return string;
	}
};

class JavaString final : public TaggedValue {
public:
	JavaString(Term reference, const StringLayout &layout)
		: reference_(std::move(reference)), layout_(layout)
	{
	}

	Operands parts(int depth) const override
	{
		return {{{}, reference_},
			{{}, shape()},
			text(length(), TEXT_BYTES >> (MAX_DEPTH - depth))};
	}

	std::optional<Decoded> decode(const std::vector<Part> &parts) const override
	{
		const Part &reference = parts[0], &shape = parts[1], &text = parts[2];

		if (reference.known && !reference.number)
			return Decoded{{}, 0, "null", false, true};
		if (!shape.known || !text.known)
			return std::nullopt;
		return Decoded{{Kind::String, UINT32_MAX, {}},
			       0,
			       to_utf8(code_units(text.bytes, !(shape.number >> CODER_SHIFT))),
			       text.bytes.size() < uint32_t(shape.number)};
	}

	Operand as_text() const override
	{
		return text(length() * (!coder()).or_unknown(), TEXT_BYTES);
	}

	Expression is_within(double, double) const override { return Term(uint64_t(0)); }

	Expression is_text(std::string_view utf8, bool) const override
	{
		const StoredText wanted(utf8, layout_.compact);

		return reference_ &&
		       shape().is(wanted.bytes.size() | uint64_t(!wanted.one_byte)
								<< CODER_SHIFT) &&
		       array().has_at(layout_.bytes, wanted.bytes);
	}

	Expression is_constant(std::string_view word) const override
	{
		return word == "null" ? Expression(!reference_) : Expression();
	}

private:
	Term array() const
	{
		if (!layout_.compressed)
			return reference_.load(layout_.value, WORD);
		Term array = reference_.load(layout_.value, sizeof(uint32_t));

		if (layout_.shift)
			array = array.with(LWFP_OP_SHL, layout_.shift);
		return layout_.base ? array + layout_.base : array;
	}

	Term length() const { return array().load(layout_.length, sizeof(uint32_t)); }
	Term coder() const { return reference_.load(layout_.coder, 1); }
	Term shape() const { return length() + coder().with(LWFP_OP_SHL, CODER_SHIFT); }

	Operand text(const Term &size, uint32_t most) const
	{
		return {{{}, {Kind::Bytes, most, {}}, {}}, (array() + layout_.bytes).then(size)};
	}

	Term reference_;
	StringLayout layout_;
};

ValueType type_of(const std::string &name)
{
	static const ValueType PRIMITIVES[] = {
		{Kind::Bool, 1, "boolean"}, {Kind::Signed, 1, "byte"}, {Kind::Unsigned, 2, "char"},
		{Kind::Signed, 2, "short"}, {Kind::Signed, 4, "int"},  {Kind::Signed, 8, "long"},
		{Kind::Float, 4, "float"},  {Kind::Float, 8, "double"}};

	for (const ValueType &primitive : PRIMITIVES) {
		if (primitive.name == name)
			return primitive;
	}
	return {Kind::Hex, WORD, name};
}

// `word` has the value in its low bits. Any other reference is shown as an address.
Operand operand_of(const Process &process, const HotspotUnit &unit, const std::string &name,
		   const ValueType &type, const Term &word)
{
	Operand operand{{name, type, {}}, word};

	if (type.size < WORD)
		operand.code = word.then(type.kind == Kind::Signed ? LWFP_OP_SEXT : LWFP_OP_ZEXT,
					 type.size * 8UL);
	if (const auto string = type.name == "java.lang.String"
					? StringLayout::read(process, unit.layout())
					: std::nullopt)
		operand.tagged = std::make_shared<JavaString>(word, *string);
	return operand;
}

Term on_stack(const Term &base, int64_t offset)
{
	Term word = base.load(offset, WORD);

	word.back().reserved = ALWAYS_READABLE;
	return word;
}

std::optional<JavaMethod> method_of(const Process &process, const HotspotUnit &unit)
{
	if (!unit.layout().why_no_details.empty())
		return std::nullopt;
	return JavaMethods(process, unit.layout()).method_at(unit.method());
}

} // namespace

Operands java_parameters(const Process &process, const HotspotUnit &unit, const CallEntry &entry)
{
	const std::optional<JavaMethod> method = method_of(process, unit);

	if (!method)
		return {};
	const Term sp = entry.stack_position.empty() ? Term::in_register(arch::STACK_POINTER)
						     : Term(entry.stack_position);
	size_t integers = !method->is_static(), floats = 0;
	unsigned next_slot = integers, stack_words = 0;
	std::vector<unsigned> slots;
	Operands operands{};

	for (const std::string &name : java_parameter_types(method->descriptor)) {
		const ValueType type = type_of(name);
		const bool is_float = type.kind == Kind::Float;
		Expression word;

		// A long or a double has two slots, and is in the second.
		slots.push_back(next_slot);
		next_slot += type.size == WORD && type.kind != Kind::Hex ? 2 : 1;
		if (unit.java)
			word = on_stack(Term::in_register(PERF_REG_X86_R14),
					-int64_t(WORD * (next_slot - 1)));
		else if (is_float && floats < FLOAT_REGISTERS)
			word = {{LWFP_OP_VECTOR, 0, floats++}};
		else if (!is_float && integers < std::size(INTEGER_REGISTERS))
			word = Term::in_register(INTEGER_REGISTERS[integers++]);
		else
			word = on_stack(sp, int64_t(WORD * ++stack_words));
		operands.push_back(
			operand_of(process, unit, format("arg%zu", slots.size()), type, word));
	}
	const auto names = JavaMethods(process, unit.layout()).parameter_names(*method, slots);

	for (size_t index = 0; index < names.size(); index++) {
		if (!names[index].empty())
			operands[index].name = printable(names[index]);
	}
	return operands;
}

Operands java_result(const Process &process, const HotspotUnit &unit)
{
	const std::optional<JavaMethod> method = method_of(process, unit);
	const ValueType type = type_of(method ? java_result_type(method->descriptor) : "void");

	if (type.name == "void")
		return {};
	return {operand_of(process, unit, "retval", type,
			   type.kind == Kind::Float
				   ? Term(Expression{{LWFP_OP_VECTOR, 0, 0}})
				   : Term::in_register(arch::RESULT_REGISTERS[0]))};
}

} // namespace nee
