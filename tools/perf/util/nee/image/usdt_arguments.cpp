// SPDX-License-Identifier: GPL-2.0
/*
 * An argument of a USDT probe is [-]SIZE[f]@OPERAND, where the sign says that it is
 * signed and f that it is floating-point. The operand is what the compiler would have
 * given to the assembler, so it has one of these forms:
 *
 *	%REGISTER
 *	$SUM
 *	[%fs:|%gs:][SUM][([%BASE][,%INDEX[,SCALE]])]
 *
 * A SUM adds up numbers and symbols. The assembler never saw it, since it is part of a
 * string, so no relocation says where a symbol is: it has to be found by its name.
 */
#include "nee/image/usdt_arguments.hpp"

#include <optional>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;
constexpr const char *INTEL_SYNTAX = "it is in Intel syntax; build without -masm=intel";

using Register = arch::RegisterPart;

Result<Register> parse_register(std::string_view text)
{
	std::string_view name = trim(text);
	if (consume(name, "%")) {
		if (const auto found = arch::register_in_assembly(lower_case(name)))
			return *found;
	}
	return Error{"'" + std::string(trim(text)) + "' is not a general or XMM register"};
}

// The length of the "-8f@" that starts an argument, or zero: an @ can also end a symbol.
size_t type_length(std::string_view text)
{
	const size_t digits = starts_with(text, "-");
	size_t end = text.find_first_not_of("0123456789", digits);
	if (end == digits || end == NOWHERE)
		return 0;
	end += text[end] == 'f';
	return text.substr(end, 1) == "@" ? end + 1 : 0;
}

// A probe in assembly code may give no type, and then has a whole word.
Result<ValueType> parse_type(std::string_view text)
{
	if (text.empty())
		return ValueType{ValueType::Kind::Unsigned, 8, "u64"};
	const bool is_signed = consume(text, "-"), is_float = ends_with(text, "f@");
	const std::string digits(text.substr(0, text.find_first_of("f@")));
	const uint64_t size = parse_number(digits).value_or(0);
	if (size != 4 && size != 8 && (is_float || (size != 1 && size != 2)))
		return fail("it is a %s of %s bytes", is_float ? "float" : "value", digits.c_str());

	const std::string bits = std::to_string(size * 8);
	if (is_float)
		return ValueType{ValueType::Kind::Float, uint32_t(size), "f" + bits};
	if (is_signed)
		return ValueType{ValueType::Kind::Signed, uint32_t(size), "s" + bits};
	return ValueType{ValueType::Kind::Unsigned, uint32_t(size), "u" + bits};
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
		if (const auto vector =
			    consume(name, "%") ? arch::vector_register(name) : std::nullopt) {
			add(LWFP_OP_VECTOR, *vector);
			return {};
		}
		const Register source = NEE_TRY(parse_register(text));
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
		// sym(%rip) is the symbol's own address, and no instruction goes with a number.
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
			const Register part = NEE_TRY(parse_register(name));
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
		if (!value && arch::register_in_assembly(word))
			return fail("%s", INTEL_SYNTAX);
		return value;
	}

	const ValueType &type_;
	const SymbolResolver &resolve_;
	Expression code_;
	bool has_symbol_ = false;
};

Status compile_argument(std::string_view text, const SymbolResolver &resolve, Operand &operand)
{
	const size_t length = type_length(text);
	operand.type = NEE_TRY(parse_type(text.substr(0, length)));
	operand.code = NEE_TRY(OperandCompiler(operand.type, resolve).compile(text.substr(length)));
	return {};
}

} // namespace

std::vector<std::string_view> split_usdt_arguments(std::string_view text)
{
	std::vector<std::string_view> arguments;
	// An operand can hold blanks: "8@8(%rax, %rbx)", or Intel's "8@QWORD PTR [rsp + 8]".
	bool bracketed = false;
	for (std::string_view word; !(word = take_word(text)).empty();) {
		const bool goes_on = !arguments.empty() && !type_length(word) &&
				     (bracketed || word == "PTR" || starts_with(word, "FLAT:") ||
				      ends_with(arguments.back(), " PTR"));
		if (goes_on) {
			const char *start = arguments.back().data();
			arguments.back() = {start, size_t(word.data() + word.size() - start)};
		} else {
			arguments.push_back(word);
			bracketed = false;
		}
		if (const size_t last = word.find_last_of("([])"); last != NOWHERE)
			bracketed = word[last] == '(' || word[last] == '[';
	}
	return arguments;
}

Operands compile_usdt_arguments(std::string_view text, const SymbolResolver &resolve)
{
	Operands operands{};
	for (const std::string_view argument : split_usdt_arguments(text)) {
		Operand &operand = operands.emplace_back();
		operand.name = format("arg%zu", operands.size());
		if (const Status compiled = compile_argument(argument, resolve, operand); !compiled)
			operand.problem = compiled.error().message;
	}
	return operands;
}

} // namespace nee
