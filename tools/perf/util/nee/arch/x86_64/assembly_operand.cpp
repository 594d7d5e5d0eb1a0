// SPDX-License-Identifier: GPL-2.0
/*
 * An operand in AT&T syntax has one of these forms:
 *
 *	%REGISTER
 *	$SUM
 *	[%fs:|%gs:][SUM][([%BASE][,%INDEX[,SCALE]])]
 *
 * A SUM adds up numbers and symbols. In a USDT note the operand is only text, so no
 * relocation says where a symbol is: it has to be found by its name.
 */
#include "nee/arch/x86_64/assembly_operand.hpp"

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"

namespace nee::arch {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;
constexpr const char *INTEL_SYNTAX = "it is in Intel syntax; build without -masm=intel";

Result<RegisterPart> parse_register(std::string_view text)
{
	std::string_view name = trim(text);
	if (consume(name, "%")) {
		if (const auto found = register_in_assembly(lower_case(name)))
			return *found;
	}
	return Error{"'" + std::string(trim(text)) + "' is not a general or XMM register"};
}

bool is_intel(std::string_view operand)
{
	return contains(operand, "[") || contains(operand, " PTR ") || contains(operand, " FLAT:");
}

class OperandCompiler {
public:
	OperandCompiler(const ValueType &type, const SymbolResolver &resolve)
		: type_(type), resolve_(resolve)
	{
	}

	Result<Expression> compile(std::string_view text)
	{
		if (text.empty())
			return fail("the operand is missing");
		if (is_intel(text))
			return fail("%s", INTEL_SYNTAX);
		if (consume(text, "$"))
			add(LWFP_OP_CONST, NEE_TRY(sum(text)));
		else if (starts_with(text, "%") && !contains(text, ":"))
			NEE_CHECK(read_register(text));
		else
			NEE_CHECK(read_memory(text));

		// The declared size governs, whatever part of a register was named.
		if (type_.size < 8)
			add(type_.kind == ValueType::Kind::Signed ? LWFP_OP_SEXT : LWFP_OP_ZEXT,
			    type_.size * 8ULL);
		return code_;
	}

private:
	void add(lwfp_op op, uint64_t imm = 0) { code_.push_back({op, 0, imm}); }

	Status read_register(std::string_view text)
	{
		std::string_view name = text;
		if (const auto vector = consume(name, "%") ? vector_register(name) : std::nullopt) {
			add(LWFP_OP_VECTOR, *vector);
			return {};
		}
		const RegisterPart source = NEE_TRY(parse_register(text));
		add(LWFP_OP_REG, source.number);
		if (source.high_byte) {
			add(LWFP_OP_CONST, 8);
			add(LWFP_OP_SHR);
		}
		return {};
	}

	Status read_memory(std::string_view text)
	{
		const bool in_fs = consume(text, "%fs:"), in_gs = !in_fs && consume(text, "%gs:");
		std::string_view registers;
		if (const size_t open = text.rfind('('); open != NOWHERE && ends_with(text, ")")) {
			const std::string_view inside =
				trim(text.substr(open + 1, text.size() - open - 2));
			if (starts_with(inside, "%") || starts_with(inside, ",")) {
				registers = inside;
				text = trim(text.substr(0, open));
			}
		}

		add(LWFP_OP_CONST, text.empty() && !registers.empty() ? 0 : NEE_TRY(sum(text)));
		// sym(%rip) is the symbol's own address. A plain number would be relative to an
		// instruction that was never assembled.
		if (registers == "%rip" && !has_symbol_)
			return fail("an offset from %%rip needs a symbol");
		if (registers != "%rip")
			NEE_CHECK(add_registers(registers));
		if (in_fs || in_gs) {
			add(LWFP_OP_SEGMENT, in_gs);
			add(LWFP_OP_ADD);
		}
		add(LWFP_OP_LOAD, type_.size);
		return {};
	}

	// BASE,INDEX,SCALE, of which any may be left out.
	Status add_registers(std::string_view text)
	{
		const auto take_field = [&] {
			const std::string_view field = text.substr(0, text.find(','));
			text.remove_prefix(std::min(field.size() + 1, text.size()));
			return trim(field);
		};
		const std::string_view base = take_field(), index = take_field();
		const uint64_t scale =
			trim(text).empty() ? 1 : parse_number(trim(text)).value_or(0);
		if (scale != 1 && scale != 2 && scale != 4 && scale != 8)
			return fail("the scale must be 1, 2, 4 or 8");

		bool narrow = false;
		for (const auto &[name, factor] : {std::pair(base, uint64_t(1)), {index, scale}}) {
			if (name.empty())
				continue;
			const RegisterPart part = NEE_TRY(parse_register(name));
			if (part.size < 4)
				return Error{std::string(name) + " cannot be part of an address"};
			narrow = narrow || part.size == 4;
			add(LWFP_OP_REG, part.number);
			if (factor > 1) {
				add(LWFP_OP_CONST, factor);
				add(LWFP_OP_MUL);
			}
			add(LWFP_OP_ADD);
		}
		if (narrow)
			add(LWFP_OP_ZEXT, 32);
		return {};
	}

	Result<uint64_t> sum(std::string_view text)
	{
		// Parentheses keep a symbol that starts with $ from being read as a constant.
		if (starts_with(text, "(") && ends_with(text, ")"))
			text = text.substr(1, text.size() - 2);
		uint64_t total = 0;
		do {
			consume(text, "+");
			const bool negative = consume(text, "-");
			const std::string_view word = text.substr(0, text.find_first_of("+-"));
			const uint64_t value = NEE_TRY(term(trim(word)));
			total += negative ? -value : value;
			text.remove_prefix(word.size());
		} while (!text.empty());
		return total;
	}

	Result<uint64_t> term(std::string_view word)
	{
		if (const auto number = parse_number(word))
			return *number;
		if (word.empty())
			return fail("a number or a symbol is missing");
		if (isdigit(uint8_t(word[0])) || word.find_first_of("%(),:* ") != NOWHERE)
			return Error{"'" + std::string(word) + "' is not a number or a symbol"};
		has_symbol_ = true;
		Result<uint64_t> value = resolve_(word);
		if (!value && register_in_assembly(word))
			return fail("%s", INTEL_SYNTAX);
		return value;
	}

	const ValueType &type_;
	const SymbolResolver &resolve_;
	Expression code_;
	bool has_symbol_ = false;
};

} // namespace

Result<Expression> compile_assembly_operand(std::string_view text, const ValueType &type,
					    const SymbolResolver &resolve)
{
	return OperandCompiler(type, resolve).compile(text);
}

} // namespace nee::arch
