// SPDX-License-Identifier: GPL-2.0
/*
 * An argument of a USDT probe is [-]SIZE[f]@OPERAND, where the sign says that it is
 * signed and f that it is floating-point. The operand is what the compiler would have
 * given to the assembler.
 */
#include "nee/image/usdt/usdt_arguments.hpp"

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;

// The length of the "-8f@" that starts an argument, or zero. An @ can also be part of a symbol.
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

Status compile_argument(std::string_view text, const SymbolResolver &resolve, Operand &operand)
{
	const size_t length = type_length(text);
	operand.type = NEE_TRY(parse_type(text.substr(0, length)));
	operand.code =
		NEE_TRY(arch::compile_assembly_operand(text.substr(length), operand.type, resolve));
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
