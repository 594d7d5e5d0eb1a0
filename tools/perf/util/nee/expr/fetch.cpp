// SPDX-License-Identifier: GPL-2.0
/*
 * A recursive-descent parser for --fetch: items of the form [NAME=]TERM[:TYPE], as in perf
 * probe. A term in memory stays an address until its type is known, because the type says how
 * many bytes to load, or that the address is itself a string's.
 */
#include "nee/expr/fetch.hpp"

#include "nee/base/text.hpp"
#include "nee/expr/scanner.hpp"
#include "nee/expr/statements.hpp"
#include "nee/expr/tagged_value.hpp"

namespace nee {
namespace {

using Kind = ValueType::Kind;

constexpr int MAX_NESTING = 16;
constexpr uint32_t STRING_BYTES = 1000;
constexpr uint64_t MAX_ARRAY_BYTES = 4096;
constexpr uint64_t MAX_STACK_SLOT = 1 << 20;
constexpr uint32_t WORD = sizeof(uint64_t);

// An operand whose :TYPE, if it has one, has not been parsed yet.
struct Term : Operand {
	bool in_memory = false; // the code leaves its address

	Term &then(lwfp_op op, uint64_t immediate = 0)
	{
		code.push_back({op, 0, immediate});
		return *this;
	}

	// Makes the code leave the value itself, as an integer of this size.
	void narrow(uint32_t size, bool is_signed)
	{
		if (in_memory)
			then(LWFP_OP_LOAD, size);
		if (size < WORD && (is_signed || !in_memory))
			then(is_signed ? LWFP_OP_SEXT : LWFP_OP_ZEXT, size * 8UL);
		in_memory = false;
	}
};

// N, if the word is PREFIXN.
std::optional<uint64_t> number_after(std::string_view prefix, std::string_view word)
{
	return consume(word, prefix) && !starts_with(word, "0x") ? parse_number(word)
								 : std::nullopt;
}

// Such as u8, x64 or f32.
std::optional<ValueType> number_type(const std::string &name)
{
	constexpr std::pair<const char *, Kind> LETTERS[] = {
		{"u", Kind::Unsigned}, {"s", Kind::Signed}, {"x", Kind::Hex}, {"f", Kind::Float}};
	for (const auto &[letter, kind] : LETTERS) {
		const uint64_t bits = number_after(letter, name).value_or(0);
		if (bits == 32 || bits == 64 || (kind != Kind::Float && (bits == 8 || bits == 16)))
			return ValueType{kind, uint32_t(bits / 8), name};
	}
	return std::nullopt;
}

class FetchParser : Scanner {
public:
	FetchParser(std::string_view text, const FetchScope &scope)
		: Scanner("fetch", text, scope), scope_(scope)
	{
	}

	Result<Operands> parse()
	{
		do
			NEE_CHECK(item());
		while (accept(",") || (after_blank() && !rest().empty()));
		if (!rest().empty())
			return error("expected a comma");
		return operands_;
	}

private:
	Status item()
	{
		const Scanner start = *this;
		if (accept("$params") || accept("$vars")) {
			if (scope_.operands())
				add_parameters();
			return {};
		}

		const std::string name(word());
		const bool named =
			!name.empty() && starts_with(trim(rest().substr(name.size())), "=");
		if (named && isdigit(uint8_t(name[0])))
			return error("a name cannot start with a digit");
		if (named && accept(name))
			accept("=");
		Term value = NEE_TRY(term(0));
		if (accept(":"))
			NEE_CHECK(type(value));
		else if (value.in_memory)
			value.narrow(value.type.size, false);

		if (named)
			value.name = name;
		else if (value.name.empty())
			value.name = format("arg%zu", operands_.size() + 1);
		if (find_operand(operands_, value.name))
			return start.error("two values are called " + value.name +
					   "; give one another NAME=");
		if (!value.problem.empty())
			value.code.clear();
		operands_.push_back(value);
		return fits() ? Status()
			      : start.error(format(
					"too much for one hit, which holds %d values and %d bytes, %u for each string",
					LWFP_MAX_VALUES, LWFP_MAX_HIT_SIZE, STRING_BYTES));
	}

	// A name that has been given already keeps its value, as it does in a filter.
	void add_parameters()
	{
		for (const Operand &operand : *scope_.operands()) {
			if (!find_operand(operands_, operand.name))
				operands_.push_back(operand);
		}
	}

	// Whether the last operand still fits in a hit.
	bool fits() const
	{
		Operands tried = operands_;
		Expression program;
		emit_operands(tried, program);
		return tried.back().problem == operands_.back().problem;
	}

	Result<Term> term(int nesting)
	{
		if (nesting > MAX_NESTING)
			return error("nested too deeply");
		if (accept("%"))
			return machine_register();
		if (accept("$"))
			return variable();
		if (accept("@"))
			return absolute();
		if (accept("\\"))
			return Term().then(LWFP_OP_CONST, NEE_TRY(signed_number()));
		if (starts_with(rest(), "+") || starts_with(rest(), "-"))
			return relative(nesting);
		if (word().empty() || isdigit(uint8_t(word()[0])))
			return error(
				R"(expected %REG, +OFFSET(...), @ADDR, @SYMBOL, $argN, $retval, $stack, \NUMBER or an argument's name)");
		return argument();
	}

	Result<uint64_t> signed_number()
	{
		const bool negative = accept("-");
		if (!negative)
			accept("+");
		accept("u"); // all memory here is the user's
		const uint64_t value = NEE_TRY(number());
		return negative ? -value : value;
	}

	Result<Term> machine_register()
	{
		const auto found = next_register();
		if (!found)
			return error("expected a register (" + scope_.register_list(true) + ")");
		accept(word());
		return Term{*found};
	}

	Result<Term> relative(int nesting)
	{
		const uint64_t offset = NEE_TRY(signed_number());
		if (!accept("("))
			return error("expected (");
		Term base = NEE_TRY(term(nesting + 1));
		if (base.type.kind == Kind::Float || base.type.kind == Kind::Bytes)
			return error("that is not an address");
		if (!accept(")"))
			return error("expected )");

		if (base.in_memory)
			base.narrow(base.type.size, false);
		if (offset)
			base.then(LWFP_OP_CONST, offset).then(LWFP_OP_ADD);
		return Term{{{{}, {}, base.problem}, base.code}, true};
	}

	Result<Term> absolute()
	{
		const Scanner start = *this;
		Term value;
		uint64_t address = 0;
		if (accept("+")) {
			const uint64_t offset = NEE_TRY(number());
			const Result<uint64_t> found = scope_.file_offset(offset);
			if (!found)
				return start.error(found.error().message);
			address = *found;
		} else if (word().empty()) {
			return error("expected an address or a symbol");
		} else if (isdigit(uint8_t(word()[0]))) {
			address = NEE_TRY(number());
		} else {
			address = NEE_TRY(symbol(value));
		}
		value.in_memory = true;
		return value.then(LWFP_OP_CONST, address);
	}

	// SYMBOL[+|-OFFSET], which gives the value its name and size.
	Result<uint64_t> symbol(Term &value)
	{
		const Scanner start = *this;
		std::string name(word(".$"));
		accept(name);
		while (accept("::")) {
			name += "::" + std::string(word());
			accept(word());
		}
		const auto found = scope_.variable(name);
		if (!found)
			return start.error(found.error().message);
		if (!after_blank() && (starts_with(rest(), "+") || starts_with(rest(), "-")))
			return found->address + NEE_TRY(signed_number());
		value.name = name;
		if (found->size == 1 || found->size == 2 || found->size == 4)
			value.type.size = found->size;
		return found->address;
	}

	Result<Term> argument()
	{
		if (next_register() && scope_.operands() && !at_operand())
			return error("a register starts with %");
		Term value{NEE_TRY(next_operand())};
		value.name = operand_name();
		accept(operand_name());
		if (starts_with(rest(), "->") || starts_with(rest(), "["))
			return error("members and elements are read by their offset, as in +8(" +
				     value.name + ")");
		return value;
	}

	Result<Term> variable()
	{
		const std::string name = lower_case(word());
		const auto slot = number_after("stack", name), position = number_after("arg", name);
		Result<Operand> found =
			fail("expected $arg1 or a later one, $retval, $stack, $stackN or $params");
		if (name == "stack")
			found = Operand{{}, scope_.stack_pointer()};
		else if (slot && *slot <= MAX_STACK_SLOT)
			found = Operand{{}, load_word(scope_.stack_pointer(), *slot * WORD)};
		else if (position && *position && *position <= MAX_STACK_SLOT)
			found = scope_.argument(*position);
		else if (name == "retval")
			found = scope_.return_value();
		if (!found)
			return error(found.error().message);
		found->name = name;
		accept(word());
		return Term{*found};
	}

	Status type(Term &value)
	{
		const std::string name = lower_case(word());
		if (value.type.kind == Kind::Bytes)
			return error("this value cannot be given another type");
		const auto tagged = std::exchange(value.tagged, nullptr);
		if (tagged && (name == "string" || name == "ustring")) {
			const Operand text = tagged->as_text();
			value.type = text.type;
			value.code = text.code;
			accept(word());
			return {};
		}
		if (tagged && (starts_with(name, "f") || name == "char"))
			return error("this value shows its own type; leave the type out");
		if (number_after("b", name))
			return bit_field(value);

		const auto number = number_type(name);
		const bool string = name == "string" || name == "ustring";
		if (!number && !string && name != "char")
			return error(
				"expected a type (u8-u64 s8-s64 x8-x64 f32 f64 char char[N] string bWIDTH@OFFSET/SIZE)");
		accept(word());
		if (name == "char" && accept("["))
			return array(value);
		if (starts_with(rest(), "["))
			return error("the only arrays are of char");

		// For a term in memory, the string is at its address. For any other, its value
		// is the address. So in both cases the code stays as it is.
		if (string)
			value.type = {Kind::String, STRING_BYTES, name};
		else
			value.type = number.value_or(ValueType{Kind::Char, 1, name});
		if (!string)
			value.narrow(value.type.size, value.type.kind == Kind::Signed);
		return {};
	}

	Status array(Term &value)
	{
		const Scanner start = *this;
		const uint64_t length = NEE_TRY(number());
		if (!length || length > MAX_ARRAY_BYTES)
			return start.error("expected a length from 1 to " +
					   std::to_string(MAX_ARRAY_BYTES));
		if (!accept("]"))
			return error("expected ]");
		value.then(LWFP_OP_CONST, length).type = {Kind::Bytes, uint32_t(length), {}};
		return {};
	}

	Status bit_field(Term &value)
	{
		const Error bad = error(
			"expected bWIDTH@OFFSET/SIZE, in bits that lie within 8, 16, 32 or 64");
		const uint64_t width = number_after("b", lower_case(word())).value_or(0);
		if (!accept(word()) || !accept("@"))
			return bad;
		const uint64_t offset = NEE_TRY(number());
		if (!accept("/"))
			return bad;
		const uint64_t bits = NEE_TRY(number());
		const auto container = number_type("u" + std::to_string(bits));
		if (!container || !width || width > bits || offset > bits - width)
			return bad;

		value.type = *container;
		value.narrow(container->size, false);
		value.then(LWFP_OP_CONST, offset).then(LWFP_OP_SHR);
		value.then(LWFP_OP_CONST, UINT64_MAX >> (64 - width)).then(LWFP_OP_AND);
		return {};
	}

	const FetchScope &scope_;
	Operands operands_;
};

} // namespace

Result<Operands> parse_fetch(std::string_view text, const FetchScope &scope)
{
	return FetchParser(text, scope).parse();
}

} // namespace nee
