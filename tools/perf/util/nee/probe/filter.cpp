// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/filter.h"

#include <algorithm>
#include <asm/perf_regs.h>

#include "nee/text.h"

namespace nee {
namespace {

constexpr int MAX_NESTING = 64;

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

struct Register {
	uint64_t number;
	unsigned bits;
};

std::optional<Register> find_register(std::string_view name)
{
	// In the order of asm/perf_regs.h.
	constexpr std::string_view NAMES[] = {"ax", "bx", "cx", "dx", "si",
					      "di", "bp", "sp", "ip", "flags"};
	for (uint64_t number = 0; number < std::size(NAMES); number++) {
		const std::string plain(NAMES[number]);
		if (name == plain || name == "r" + plain || name == "e" + plain)
			return Register{number, name[0] == 'e' ? 32U : 64U};
	}
	for (unsigned index = 8; index < 16; index++) {
		const std::string plain = format("r%u", index);
		if (name == plain || name == plain + "d")
			return Register{PERF_REG_X86_R8 + index - 8, name == plain ? 64U : 32U};
	}
	return std::nullopt;
}

class Compiler {
public:
	// Without `names`, any name is accepted.
	Compiler(std::string_view text, const Operands *names)
		: text_(text), rest_(trim(text)), names_(names)
	{
	}

	bool used_names() const { return used_names_; }

	Result<Expression> compile()
	{
		NEE_CHECK(expression(1));
		if (starts_with(rest_, "="))
			return error("expected ==");
		if (!rest_.empty())
			return error("expected an operator");
		if (program_.size() > LWFP_FILTER_MAX_INSNS)
			return fail("the filter has more than %d operands and operators",
				    LWFP_FILTER_MAX_INSNS);
		return program_;
	}

private:
	Error error(const char *problem) const
	{
		const size_t at = rest_.data() - text_.data();
		const std::string before(text_.substr(0, at)), after(text_.substr(at));
		return fail("bad filter at column %zu: %s: %s<HERE>%s", at + 1, problem,
			    before.c_str(), after.c_str());
	}

	bool accept(std::string_view token)
	{
		if (!consume(rest_, token))
			return false;
		rest_ = trim(rest_);
		return true;
	}

	std::string_view word() const
	{
		size_t length = 0;
		while (length < rest_.size() &&
		       (isalnum(uint8_t(rest_[length])) || rest_[length] == '_'))
			length++;
		return rest_.substr(0, length);
	}

	void emit(lwfp_op op, uint64_t immediate = 0) { program_.push_back({op, 0, immediate}); }

	const Operator *next_operator() const
	{
		for (const Operator &candidate : OPERATORS) {
			if (starts_with(rest_, candidate.spelling))
				return &candidate;
		}
		return nullptr;
	}

	Result<Sign> expression(int least_precedence)
	{
		Sign left = NEE_TRY(operand());
		for (const Operator *op;
		     (op = next_operator()) && op->precedence >= least_precedence;) {
			accept(op->spelling);
			const Sign right = NEE_TRY(expression(op->precedence + 1));
			const bool shift =
				op->if_unsigned == LWFP_OP_SHL || op->if_unsigned == LWFP_OP_SHR;
			const Sign sign = shift ? left : std::max(left, right);
			emit(sign == Sign::Signed ? op->if_signed : op->if_unsigned);
			depth_--;
			left = op->gives_truth ? Sign::Plain : sign;
		}
		return left;
	}

	Result<Sign> operand()
	{
		if (++nesting_ > MAX_NESTING || depth_ == LWFP_FILTER_MAX_DEPTH)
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
			const Sign sign = NEE_TRY(operand());
			emit(op);
			return op == LWFP_OP_LNOT ? Sign::Plain : sign;
		}
		const Sign sign = NEE_TRY(primary());
		return accept(":") ? type() : sign;
	}

	Result<Sign> primary()
	{
		if (accept("(")) {
			const Sign sign = NEE_TRY(expression(1));
			if (!accept(")"))
				return error(starts_with(rest_, "=") ? "expected =="
								     : "expected an operator or )");
			return sign;
		}
		depth_++;
		if (!rest_.empty() && isdigit(uint8_t(rest_[0])))
			return constant();

		const bool must_be_register = accept("%");
		const auto found = find_register(lower_case(word()));
		if (!found && !must_be_register && !word().empty())
			return named_value();
		if (!found)
			return error(
				"expected a number, a name or a register (ax bx cx dx si di bp sp ip flags r8-r15)");
		accept(word());
		emit(LWFP_OP_REG, found->number);
		if (found->bits == 64)
			return Sign::Unsigned;
		emit(LWFP_OP_ZEXT, found->bits);
		return Sign::Plain;
	}

	Result<Sign> named_value()
	{
		used_names_ = true;
		if (!names_) {
			accept(word());
			emit(LWFP_OP_CONST);
			return Sign::Plain;
		}
		const auto named = std::find_if(names_->begin(), names_->end(),
						[&](const Operand &o) { return o.name == word(); });
		if (named == names_->end())
			return error("no register or argument has that name");
		if (!named->problem.empty())
			return error(named->problem.c_str());
		if (named->type.kind == ValueType::Kind::Float ||
		    named->type.kind == ValueType::Kind::Bytes)
			return error("only integers and pointers can be compared");
		accept(word());
		program_.insert(program_.end(), named->code.begin(), named->code.end());
		if (named->type.kind == ValueType::Kind::Signed)
			return Sign::Signed;
		return named->type.size < 8 ? Sign::Plain : Sign::Unsigned;
	}

	Result<Sign> constant()
	{
		const std::string_view digits = word();
		const auto value = parse_number(digits);
		if (!value)
			return error("expected a 64-bit number, decimal or after 0x");
		if (*value > 7 && digits[0] == '0' && isdigit(digits[1]))
			return error("a leading 0 could mean octal; leave it out, or use 0x");
		accept(digits);
		emit(LWFP_OP_CONST, *value);
		return Sign::Plain;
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

	std::string_view text_;
	std::string_view rest_;
	const Operands *names_;
	bool used_names_ = false;
	Expression program_;
	int depth_ = 0; // of the kernel's stack
	int nesting_ = 0;
};

} // namespace

Result<Expression> compile_filter(std::string_view text, const Operands &names)
{
	return Compiler(text, &names).compile();
}

Result<bool> filter_needs_names(std::string_view text)
{
	Compiler compiler(text, nullptr);
	NEE_CHECK(compiler.compile());
	return compiler.used_names();
}

} // namespace nee
