// SPDX-License-Identifier: GPL-2.0
/*
 * Translates a DWARF location description, which is a program for a stack machine, into the
 * expressions that a probe evaluates at a hit. Compilers often describe a function's whole body
 * by what is true only after its prologue, so such locations are refused until that has run.
 */
#include "nee/image/dwarf/location.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <dwarf.h>
#include <map>
#include <optional>

#include "nee/arch/x86_64/calling_convention.hpp"
#include "nee/arch/x86_64/dwarf_registers.hpp"

namespace nee {
namespace {

// So that no expression can be too deep for the kernel, whatever a filter adds.
constexpr size_t MAX_INSTRUCTIONS = LWFP_FILTER_MAX_DEPTH;
constexpr uint64_t WORD = sizeof(uint64_t);

Error optimized_out()
{
	return Error{"optimized out"};
}

Error not_stored_yet()
{
	return Error{"not stored until the prologue has run"};
}

Expression constant(uint64_t value)
{
	return {{LWFP_OP_CONST, 0, value}};
}

Expression constant(const Dwarf_Block &block)
{
	uint64_t value = 0;

	memcpy(&value, block.data, std::min(block.length, WORD));
	return constant(value);
}

// A DWARF expression, and the attribute that holds it.
struct Description {
	Dwarf_Attribute attribute;
	Dwarf_Op *operations = nullptr;
	size_t count = 0;
	bool everywhere = false; // it is not from a list, and so disregards the prologue
};

std::optional<Description> description_at(Dwarf_Die die, unsigned name, const DwarfSite &site)
{
	Description found;
	Dwarf_Addr base, start, end;

	if (!dwarf_attr(&die, name, &found.attribute))
		return std::nullopt;
	// Go uses DWARF 3's form, which libdw refuses in later versions. A short one is encoded
	// alike.
	if (found.attribute.form == DW_FORM_block1 && found.attribute.valp[0] < 0x80)
		found.attribute.form = DW_FORM_exprloc;
	for (ptrdiff_t next = 0;
	     (next = dwarf_getlocations(&found.attribute, next, &base, &start, &end,
					&found.operations, &found.count)) > 0;) {
		found.everywhere = end == UINT64_MAX;
		// gcc gives an empty range to an argument that the first statement changes.
		if (site.address >= start &&
		    (site.address < end ||
		     ((site.at_entry || site.starts_copy) && site.address == start)))
			return found;
	}
	return std::nullopt;
}

bool in_prologue(DwarfSite site)
{
	Dwarf_Addr *ends = nullptr;
	Dwarf_Addr entry;
	const bool inside = !dwarf_entrypc(&site.function, &entry) && site.address >= entry &&
			    dwarf_entry_breakpoints(&site.function, &ends) > 0 &&
			    site.address < ends[0];

	free(ends);
	return inside;
}

// Runs one description, with code in place of values on the stack, and yields its pieces.
class Translator {
public:
	// What is described. Each may refer only to those after it, so there can be no cycle.
	enum class Subject : uint8_t {
		Object,
		FrameBase,
		FrameAddress
	};

	Translator(const Description &description, const DwarfSite &site, Subject subject)
		: description_(description), site_(site), subject_(subject)
	{
	}

	Result<Location> translate()
	{
		for (size_t index = 0; index < description_.count; index++)
			NEE_CHECK(step(description_.operations[index]));
		if (location_.empty() && !depth_)
			return optimized_out();
		if (location_.empty())
			NEE_CHECK(end_piece(Piece::WHOLE));
		return location_;
	}

private:
	static Error unsupported() { return Error{"its DWARF location cannot be evaluated"}; }

	Status end_piece(uint64_t size)
	{
		if (depth_ > 1 || code_.size() > MAX_INSTRUCTIONS)
			return unsupported();
		location_.push_back({std::move(code_), !is_value_, size});
		code_.clear();
		depth_ = 0;
		is_value_ = false;
		return {};
	}

	Status push(const Expression &code)
	{
		if (code.empty())
			return unsupported();
		code_.insert(code_.end(), code.begin(), code.end());
		depth_++;
		return {};
	}

	Status push_value(const Expression &code)
	{
		is_value_ = true;
		return push(code);
	}

	Status apply(lwfp_op operation, unsigned operands, uint64_t immediate = 0)
	{
		if (depth_ < operands)
			return unsupported();
		code_.push_back({operation, 0, immediate});
		depth_ -= operands - 1;
		return {};
	}

	Status push_relative(uint64_t number, uint64_t offset)
	{
		// clang describes even the first instruction in terms of the finished frame.
		if (site_.at_entry &&
		    (number == arch::DWARF_STACK_POINTER || number == arch::DWARF_FRAME_POINTER))
			return not_stored_yet();
		return push(plus(arch::dwarf_register_value(number), offset));
	}

	Result<Expression> evaluate(const Description &description, Subject subject) const
	{
		if (subject <= subject_)
			return unsupported();
		return NEE_TRY(Translator(description, site_, subject).translate()).front().code;
	}

	Result<Expression> frame_address() const
	{
		Description rule = {};
		Dwarf_Frame *frame = nullptr;

		if (site_.at_entry)
			return plus(arch::dwarf_register_value(arch::DWARF_STACK_POINTER),
				    arch::RETURN_ADDRESS_BYTES);
		if (dwarf_cfi_addrframe(site_.frames, site_.address, &frame))
			return Error{"the function has no call frame information"};
		Result<Expression> address = dwarf_frame_cfa(frame, &rule.operations, &rule.count)
						     ? unsupported()
						     : evaluate(rule, Subject::FrameAddress);
		free(frame);
		return address;
	}

	Status push_in_frame(int64_t offset)
	{
		const auto base = description_at(site_.function, DW_AT_frame_base, site_);

		if (!base || !base->count)
			return unsupported();
		const bool from_caller =
			base->operations[0].atom == DW_OP_call_frame_cfa && offset >= 0;

		if (!from_caller &&
		    (site_.at_entry || (description_.everywhere && in_prologue(site_))))
			return not_stored_yet();
		// clang's frame base stays the frame pointer, even once the epilogue has restored
		// the caller's.
		if (subject_ == Subject::Object &&
		    base->operations[0].atom == DW_OP_reg0 + arch::DWARF_FRAME_POINTER) {
			const auto frame = frame_address();

			if (frame && !frame->empty() && frame->front().imm != arch::FRAME_POINTER)
				return Error{"the frame is not in place"};
		}
		return push(plus(NEE_TRY(evaluate(*base, Subject::FrameBase)), offset));
	}

	Status push_entry_value(const Dwarf_Op &operation)
	{
		Dwarf_Attribute inner;
		Dwarf_Op *first;
		size_t count;

		if (!site_.at_entry)
			return optimized_out();
		if (dwarf_getlocation_attr(&description_.attribute, &operation, &inner) ||
		    dwarf_getlocation(&inner, &first, &count) || count != 1 ||
		    first->atom < DW_OP_reg0 || first->atom > DW_OP_reg31)
			return unsupported();
		return push(arch::dwarf_register_value(first->atom - DW_OP_reg0));
	}

	// For the operations whose operand is stored elsewhere.
	Status push_indirect(const Dwarf_Op &operation)
	{
		Dwarf_Attribute operand;
		Dwarf_Addr address;
		Dwarf_Block block;

		if (subject_ != Subject::Object ||
		    dwarf_getlocation_attr(&description_.attribute, &operation, &operand))
			return unsupported();
		if (operation.atom == DW_OP_implicit_value)
			return dwarf_formblock(&operand, &block) ? unsupported()
								 : push_value(constant(block));
		return dwarf_formaddr(&operand, &address) ? unsupported()
							  : push(constant(address + site_.bias));
	}

	Status step_arithmetic(uint8_t atom)
	{
		static const std::map<uint8_t, lwfp_op> binary = {
			{DW_OP_plus, LWFP_OP_ADD}, {DW_OP_minus, LWFP_OP_SUB},
			{DW_OP_mul, LWFP_OP_MUL},  {DW_OP_and, LWFP_OP_AND},
			{DW_OP_or, LWFP_OP_OR},	   {DW_OP_xor, LWFP_OP_XOR},
			{DW_OP_shl, LWFP_OP_SHL},  {DW_OP_shr, LWFP_OP_SHR},
			{DW_OP_shra, LWFP_OP_SAR}};

		if (atom == DW_OP_neg || atom == DW_OP_not)
			return apply(atom == DW_OP_neg ? LWFP_OP_NEG : LWFP_OP_NOT, 1);
		const auto found = binary.find(atom);

		return found == binary.end() ? unsupported() : apply(found->second, 2);
	}

	Status step(const Dwarf_Op &operation)
	{
		const uint8_t atom = operation.atom;
		const uint64_t number = operation.number;

		if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
			return push(constant(atom - DW_OP_lit0));
		if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
			return push(constant(number));
		if (atom >= DW_OP_reg0 && atom <= DW_OP_reg31)
			return push_value(arch::dwarf_register_value(atom - DW_OP_reg0));
		if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
			return push_relative(atom - DW_OP_breg0, number);

		switch (atom) {
		case DW_OP_regx:
			return push_value(arch::dwarf_register_value(number));
		case DW_OP_bregx:
			return push_relative(number, operation.number2);
		case DW_OP_fbreg:
			return push_in_frame(static_cast<int64_t>(number));
		case DW_OP_call_frame_cfa:
			return push(NEE_TRY(frame_address()));
		case DW_OP_addr:
			return push(constant(number + site_.bias));
		case DW_OP_addrx:
		case DW_OP_GNU_addr_index:
		case DW_OP_implicit_value:
			return push_indirect(operation);
		case DW_OP_entry_value:
		case DW_OP_GNU_entry_value:
			return push_entry_value(operation);
		case DW_OP_GNU_parameter_ref:
		case DW_OP_implicit_pointer:
		case DW_OP_GNU_implicit_pointer:
			return optimized_out();
		case DW_OP_plus_uconst:
			NEE_CHECK(push(constant(number)));
			return apply(LWFP_OP_ADD, 2);
		case DW_OP_deref:
			return apply(LWFP_OP_LOAD, 1, WORD);
		case DW_OP_deref_size:
			return is_loadable(number) ? apply(LWFP_OP_LOAD, 1, number) : unsupported();
		case DW_OP_stack_value:
			is_value_ = true;
			return {};
		case DW_OP_piece:
			return end_piece(number);
		default:
			return step_arithmetic(atom);
		}
	}

	Description description_;
	const DwarfSite &site_;
	Subject subject_;
	Location location_;

	// The piece in progress
	Expression code_;
	unsigned depth_ = 0;
	bool is_value_ = false;
};

Result<Location> constant_location(Dwarf_Attribute &attribute)
{
	Dwarf_Block block;
	Dwarf_Word value;

	if (!dwarf_formblock(&attribute, &block))
		return Location{{constant(block)}};
	if (!dwarf_formudata(&attribute, &value))
		return Location{{constant(value)}};
	return optimized_out();
}

} // namespace

Result<Location> described_location(Dwarf_Die parameter, const DwarfSite &site)
{
	Dwarf_Attribute value;

	if (dwarf_attr(&parameter, DW_AT_const_value, &value))
		return constant_location(value);
	const auto description = description_at(parameter, DW_AT_location, site);

	if (!description)
		return optimized_out();
	// A "register" parameter is moved by the prologue to one that calls preserve.
	if (site.at_entry && description->everywhere && description->count == 1) {
		if (arch::is_callee_saved(description->operations[0].atom - DW_OP_reg0))
			return not_stored_yet();
	}
	return Translator(*description, site, Translator::Subject::Object).translate();
}

} // namespace nee
