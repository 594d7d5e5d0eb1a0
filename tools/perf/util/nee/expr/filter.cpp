// SPDX-License-Identifier: GPL-2.0
/*
 * A precedence-climbing parser for --filter. It emits postfix code as it goes, and tracks
 * only the signedness of each subexpression, which decides between < and signed <, and
 * between the two right shifts.
 */
#include "nee/expr/filter.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "nee/base/text.hpp"
#include "nee/expr/scanner.hpp"
#include "nee/expr/statements.hpp"
#include "nee/expr/tagged_value.hpp"

namespace nee {
namespace {

constexpr int MAX_NESTING = 64;
constexpr int EQUALITY = 6, ORDER = 7; // their precedence
// A longer filter would leave a hit no room for its values.
constexpr size_t MAX_THOROUGH_INSNS = 212;

struct Operator {
	std::string_view spelling;
	int precedence;
	lwfp_op if_unsigned;
	lwfp_op if_signed;
	bool gives_truth;
};

// Two-character spellings come before their first characters.
constexpr Operator OPERATORS[] = {
	{"||", 1, LWFP_OP_LOR, LWFP_OP_LOR, true},  {"&&", 2, LWFP_OP_LAND, LWFP_OP_LAND, true},
	{"==", 6, LWFP_OP_EQ, LWFP_OP_EQ, true},    {"!=", 6, LWFP_OP_NE, LWFP_OP_NE, true},
	{"<=", 7, LWFP_OP_LE, LWFP_OP_SLE, true},   {">=", 7, LWFP_OP_GE, LWFP_OP_SGE, true},
	{"<<", 8, LWFP_OP_SHL, LWFP_OP_SHL, false}, {">>", 8, LWFP_OP_SHR, LWFP_OP_SAR, false},
	{"|", 3, LWFP_OP_OR, LWFP_OP_OR, false},    {"^", 4, LWFP_OP_XOR, LWFP_OP_XOR, false},
	{"&", 5, LWFP_OP_AND, LWFP_OP_AND, false},  {"<", 7, LWFP_OP_LT, LWFP_OP_SLT, true},
	{">", 7, LWFP_OP_GT, LWFP_OP_SGT, true},    {"+", 9, LWFP_OP_ADD, LWFP_OP_ADD, false},
	{"-", 9, LWFP_OP_SUB, LWFP_OP_SUB, false},  {"*", 10, LWFP_OP_MUL, LWFP_OP_MUL, false},
};

// A Plain value (a constant, a truth, a narrow unsigned) takes the sign of what it meets.
// Otherwise as in C: a 64-bit unsigned operand makes the operation unsigned.
enum class Sign {
	Plain,
	Signed,
	Unsigned
};

// These registers' names are common for parameters too. Without a %, the parameter is meant.
bool may_be_parameter(std::string_view name)
{
	return name == "flags" || name == "ip" || name == "sp" || name == "bp";
}

bool may_point_to_string(const ValueType &type)
{
	return type.kind == ValueType::Kind::String ||
	       (type.size == sizeof(uint64_t) && type.kind != ValueType::Kind::Float &&
		type.kind != ValueType::Kind::Bytes);
}

class FilterParser : Scanner {
public:
	// `thorough` is for tagged values.
	FilterParser(std::string_view text, const NameScope &scope, bool thorough)
		: Scanner("filter", text, scope), scope_(scope), thorough_(thorough)
	{
	}

	Result<Filter> parse()
	{
		NEE_CHECK(expression(1));
		if (starts_with(rest(), "="))
			return error("expected ==");
		if (!rest().empty())
			return error("expected an operator");
		if (program_.size() > LWFP_FILTER_MAX_INSNS)
			return fail("the filter has more than %d operands and operators",
				    LWFP_FILTER_MAX_INSNS);
		if (stack_depth(program_) > LWFP_FILTER_MAX_DEPTH)
			return error("nested too deeply");
		return Filter{program_, needs_site_};
	}

private:
	void emit(lwfp_op op, uint64_t immediate = 0) { program_.push_back({op, 0, immediate}); }

	const Operator *next_operator() const
	{
		for (const Operator &candidate : OPERATORS) {
			if (starts_with(rest(), candidate.spelling))
				return &candidate;
		}
		return nullptr;
	}

	Result<Sign> expression(int least_precedence)
	{
		const size_t start = program_.size();
		const bool tagged = least_precedence <= EQUALITY && compare_tagged();
		Sign left = tagged ? Sign::Plain : NEE_TRY(operand());
		for (const Operator *op;
		     (op = next_operator()) && op->precedence >= least_precedence;) {
			accept(op->spelling);
			if (op->precedence == EQUALITY && starts_with(rest(), "\"")) {
				NEE_CHECK(compare_with_string(start, op->if_unsigned));
				left = Sign::Plain;
				continue;
			}
			const Sign right = NEE_TRY(expression(op->precedence + 1));
			const bool shift =
				op->if_unsigned == LWFP_OP_SHL || op->if_unsigned == LWFP_OP_SHR;
			const auto sign = shift ? left : std::max(left, right);
			emit(sign == Sign::Signed ? op->if_signed : op->if_unsigned);
			may_be_address_ =
				op->if_unsigned == LWFP_OP_ADD || op->if_unsigned == LWFP_OP_SUB;
			left = op->gives_truth ? Sign::Plain : sign;
		}
		return left;
	}

	// Takes a whole comparison of a tagged value with a literal, if one comes next.
	bool compare_tagged()
	{
		FilterParser ahead(rest(), scope_, thorough_);
		ahead.accept("$");
		if (ahead.word().empty() || isdigit(uint8_t(ahead.word()[0])) ||
		    ahead.next_register())
			return false;
		const Result<Operand> named = ahead.next_operand();
		if (!named || (scope_.operands() && !named->tagged))
			return false;
		ahead.accept(ahead.operand_name());
		const Operator *op = ahead.next_operator();
		if (!op || (op->precedence != EQUALITY && op->precedence != ORDER))
			return false;
		ahead.accept(op->spelling);
		const Expression test =
			ahead.test_for_literal(named->tagged.get(), op->if_unsigned);
		const Operator *next = ahead.next_operator();
		if (test.empty() || (next && next->precedence >= EQUALITY))
			return false;

		accept(rest().substr(0, rest().size() - ahead.rest().size()));
		program_.insert(program_.end(), test.begin(), test.end());
		if (op->if_unsigned == LWFP_OP_NE)
			emit(LWFP_OP_LNOT);
		needs_site_ = true;
		may_be_address_ = false;
		return true;
	}

	// Takes the literal. Empty if there is none. Without a value, only the syntax is checked.
	Expression test_for_literal(const TaggedValue *value, lwfp_op comparison)
	{
		const Expression any{{LWFP_OP_CONST, 0, 0}};
		const bool equality = comparison == LWFP_OP_EQ || comparison == LWFP_OP_NE;
		if (starts_with(rest(), "\"")) {
			const Result<std::string> text = quoted();
			return !text || !equality ? Expression()
			       : value		  ? value->is_text(*text, thorough_)
						  : any;
		}
		if (const std::string_view name = word();
		    !name.empty() && isalpha(uint8_t(name[0])))
			return value && equality && accept(name) ? value->is_constant(name)
								 : Expression();

		const std::optional<double> number = real_number();
		if (!number || !value)
			return number ? any : Expression();
		const double below = std::nextafter(*number, -HUGE_VAL);
		const double above = std::nextafter(*number, HUGE_VAL);
		if (equality)
			return value->is_within(*number, *number);
		if (comparison == LWFP_OP_LT || comparison == LWFP_OP_LE)
			return value->is_within(-HUGE_VAL,
						comparison == LWFP_OP_LT ? below : *number);
		return value->is_within(comparison == LWFP_OP_GT ? above : *number, HUGE_VAL);
	}

	// An integer as elsewhere, or one with a fraction or an exponent; either may have a minus.
	std::optional<double> real_number()
	{
		const double sign = accept("-") ? -1 : 1;
		const std::string_view text = rest();
		double value = 0;
		const char *end = std::from_chars(text.begin(), text.end(), value).ptr;
		const std::string_view digits = text.substr(0, end - text.begin());
		if (digits.find_first_of(".eE") != std::string_view::npos && accept(digits))
			return word(":").empty() ? std::optional(sign * value) : std::nullopt;
		const Result<uint64_t> whole = number();
		return whole && word(":").empty() ? std::optional(sign * double(*whole))
						  : std::nullopt;
	}

	Result<Sign> operand()
	{
		if (++nesting_ > MAX_NESTING)
			return error("nested too deeply");
		Result<Sign> sign = unary();
		nesting_--;
		return sign;
	}

	Result<Sign> unary()
	{
		static constexpr std::pair<std::string_view, lwfp_op> PREFIXES[] = {
			{"-", LWFP_OP_NEG}, {"~", LWFP_OP_NOT}, {"!", LWFP_OP_LNOT}};
		for (const auto &[spelling, op] : PREFIXES) {
			if (!accept(spelling))
				continue;
			const auto sign = NEE_TRY(operand());
			emit(op);
			return op == LWFP_OP_LNOT ? Sign::Plain : sign;
		}
		const auto sign = NEE_TRY(primary());
		return accept(":") ? type() : sign;
	}

	Result<Sign> primary()
	{
		if (accept("(")) {
			const auto sign = NEE_TRY(expression(1));
			if (!accept(")"))
				return error(starts_with(rest(), "=")
						     ? "expected =="
						     : "expected an operator or )");
			return sign;
		}
		may_be_address_ = false;
		if (starts_with(rest(), "'") || (!rest().empty() && isdigit(uint8_t(rest()[0]))))
			return constant();
		if (accept("$"))
			return named_value();

		const bool must_be_register = accept("%");
		auto found = next_register();
		if (found && found->type.kind == ValueType::Kind::Float)
			found.reset();
		if (!must_be_register && may_be_parameter(word())) {
			needs_site_ = true;
			if (at_operand())
				return named_value();
		}
		if (found)
			return take_value(*found);
		if (!must_be_register && !word().empty())
			return named_value();

		const std::string registers = scope_.register_list(false);
		if (registers.empty())
			return error("expected a number or a name; a tracepoint has no registers");
		return error("expected a number, a name or a register (" + registers + ")");
	}

	Result<Sign> named_value()
	{
		if (word().empty())
			return error("expected a name");
		needs_site_ = true;
		const Operand named = NEE_TRY(next_operand());
		if (!named.problem.empty())
			return error(named.name + " cannot be read here (" + named.problem + ")");
		if (named.type.kind == ValueType::Kind::Float ||
		    named.type.kind == ValueType::Kind::Bytes)
			return error("only integers, pointers and C strings can be compared");
		return take_value(named);
	}

	// Takes the next word, which names `value`.
	Sign take_value(const Operand &value)
	{
		accept(operand_name());
		program_.insert(program_.end(), value.code.begin(), value.code.end());
		may_be_address_ = may_point_to_string(value.type);
		if (value.type.kind == ValueType::Kind::Signed)
			return Sign::Signed;
		return value.type.size < 8 ? Sign::Plain : Sign::Unsigned;
	}

	Result<Sign> constant()
	{
		if (!starts_with(rest(), "'")) {
			emit(LWFP_OP_CONST, NEE_TRY(number()));
			return Sign::Plain;
		}
		const std::string letters = NEE_TRY(quoted());
		if (letters.size() != 1)
			return error("expected one character; a string takes double quotes");
		emit(LWFP_OP_CONST, uint8_t(letters[0]));
		return Sign::Plain;
	}

	Result<std::string> quoted()
	{
		constexpr std::string_view ESCAPES = "nrt0\\'\"";
		constexpr char MEANINGS[] = {'\n', '\r', '\t', '\0', '\\', '\'', '"'};
		const std::string_view text = rest();
		std::string letters;
		for (size_t at = 1; at < text.size(); at++) {
			if (text[at] == text[0]) {
				accept(text.substr(0, at + 1));
				return letters;
			}
			if (text[at] != '\\' || at + 1 == text.size())
				letters += text[at];
			else if (const size_t known = ESCAPES.find(text[++at]);
				 known < ESCAPES.size())
				letters += MEANINGS[known];
			else
				return error(R"(the only escapes are \n \r \t \0 \\ \' and \")");
		}
		return error("the quote is not closed");
	}

	// Replaces the code from `start` on, which leaves an address, by a comparison of the
	// memory there with the quoted string, a word at a time. The words are joined by &&, so
	// that one which cannot be read matters only if all before it were equal.
	Status compare_with_string(size_t start, lwfp_op comparison)
	{
		if (!std::exchange(may_be_address_, false))
			return error("only a pointer can be compared with a string");
		const std::string bytes = NEE_TRY(quoted()) + '\0';
		const Expression address(program_.begin() + std::ptrdiff_t(start), program_.end());
		program_.resize(start);
		needs_site_ = true; // only a site's own program can load

		for (size_t at = 0, size = sizeof(uint64_t);
		     at < bytes.size() && program_.size() <= LWFP_FILTER_MAX_INSNS; at += size) {
			uint64_t part = 0;
			while (at + size > bytes.size())
				size /= 2;
			memcpy(&part, &bytes[at], size);
			program_.insert(program_.end(), address.begin(), address.end());
			emit(LWFP_OP_CONST, at);
			emit(LWFP_OP_ADD);
			emit(LWFP_OP_LOAD, size);
			emit(LWFP_OP_CONST, part);
			emit(LWFP_OP_EQ);
			if (at)
				emit(LWFP_OP_LAND);
		}
		if (comparison == LWFP_OP_NE)
			emit(LWFP_OP_LNOT);
		return {};
	}

	Result<Sign> type()
	{
		const std::string name = lower_case(word());
		const bool is_signed = starts_with(name, "s");
		const uint64_t bits = is_signed || starts_with(name, "u")
					      ? parse_number(name.substr(1)).value_or(0)
					      : 0;
		if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
			return error("expected a type (u8 u16 u32 u64 s8 s16 s32 s64)");
		accept(word());
		if (bits < 64)
			emit(is_signed ? LWFP_OP_SEXT : LWFP_OP_ZEXT, bits);
		return is_signed ? Sign::Signed : bits < 64 ? Sign::Plain : Sign::Unsigned;
	}

	const NameScope &scope_;
	const bool thorough_;
	bool needs_site_ = false;
	bool may_be_address_ = false; // of the latest operand
	Expression program_;
	int nesting_ = 0;
};

} // namespace

Result<Filter> parse_filter(std::string_view text, const NameScope &scope)
{
	Result<Filter> filter = FilterParser(text, scope, true).parse();
	if (filter && filter->code.size() <= MAX_THOROUGH_INSNS)
		return filter;
	return FilterParser(text, scope, false).parse();
}

} // namespace nee
