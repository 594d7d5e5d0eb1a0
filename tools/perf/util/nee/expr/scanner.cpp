// SPDX-License-Identifier: GPL-2.0
#include "nee/expr/scanner.hpp"

#include "nee/base/text.hpp"

namespace nee {

Scanner::Scanner(const char *what, std::string_view text, const NameScope &names)
	: what_(what), names_(names), text_(text), rest_(trim(text))
{
}

std::string_view Scanner::word(std::string_view others) const
{
	size_t length = 0;
	while (length < rest_.size() && (isalnum(uint8_t(rest_[length])) || rest_[length] == '_' ||
					 contains(others, rest_.substr(length, 1))))
		length++;
	return rest_.substr(0, length);
}

bool Scanner::accept(std::string_view token)
{
	if (!consume(rest_, token))
		return false;
	rest_ = trim(rest_);
	return true;
}

bool Scanner::after_blank() const
{
	return rest_.data() != text_.data() && isspace(uint8_t(rest_.data()[-1]));
}

Error Scanner::error(const std::string &problem) const
{
	const size_t at = rest_.data() - text_.data();
	const std::string before(text_.substr(0, at)), after(text_.substr(at));
	return fail("bad %s at column %zu: %s: %s<HERE>%s", what_, at + 1, problem.c_str(),
		    before.c_str(), after.c_str());
}

Result<uint64_t> Scanner::number()
{
	const std::string_view digits = word();
	const auto value = parse_number(digits);
	if (!value)
		return error("expected a 64-bit number, decimal or after 0x");
	if (*value > 7 && digits[0] == '0' && isdigit(digits[1]))
		return error("a leading 0 could mean octal; leave it out, or use 0x");
	accept(digits);
	return *value;
}

std::optional<Operand> Scanner::next_register() const
{
	return names_.find_register(lower_case(operand_name()));
}

bool Scanner::at_operand() const
{
	return names_.operands() && find_operand(*names_.operands(), word());
}

Result<Operand> Scanner::next_operand() const
{
	if (!names_.operands())
		return Operand{{}, {{LWFP_OP_CONST, 0, 0}}};
	const Operands &operands = *names_.operands();
	if (const Operand *operand = find_operand(operands, operand_name()))
		return *operand;
	if (operands.empty())
		return error(
			"no argument has a name here, for want of DWARF or a USDT note; use a register (" +
			names_.register_list(false) + ")");
	std::string names;
	for (const Operand &operand : operands)
		names += (names.empty() ? "" : ", ") + operand.name;
	return error("no argument has that name (there " +
		     std::string(operands.size() == 1 ? "is " : "are ") + names + ")");
}

const Operand *find_operand(const Operands &operands, std::string_view name)
{
	for (const Operand &operand : operands) {
		if (operand.name == name)
			return &operand;
	}
	return nullptr;
}

} // namespace nee
