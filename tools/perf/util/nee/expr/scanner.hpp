/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_EXPR_SCANNER_HPP
#define PERF_NEE_EXPR_SCANNER_HPP

#include <optional>
#include <string>
#include <string_view>

#include "nee/expr/name_scope.hpp"

namespace nee {

// Splits a --filter or a --fetch into tokens, and skips the blanks after each.
class Scanner {
public:
	// `what` names the text in errors.
	Scanner(const char *what, std::string_view text, const NameScope &names);

	std::string_view rest() const { return rest_; }
	// The letters, digits, underscores and `others` that come next.
	std::string_view word(std::string_view others = {}) const;
	// The same, with the dots of a struct's member.
	std::string_view operand_name() const { return word("."); }
	// Takes the token if it comes next.
	bool accept(std::string_view token);
	// Whether blanks came after the last token.
	bool after_blank() const;
	// An error that shows how far into the text the scanner is.
	Error error(const std::string &problem) const;

	Result<uint64_t> number();
	// The register that the next word names. The word is not taken.
	std::optional<Operand> next_register() const;
	// The same for a named value. The error lists the names that there are.
	Result<Operand> next_operand() const;
	// Whether the next word names a value, where it could also name a register.
	bool at_operand() const;

private:
	const char *what_;
	const NameScope &names_;
	std::string_view text_;
	std::string_view rest_;
};

// Null if none has that name.
const Operand *find_operand(const Operands &operands, std::string_view name);

} // namespace nee

#endif
