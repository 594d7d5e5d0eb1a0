// SPDX-License-Identifier: GPL-2.0
// The syntax and its meaning are those of kernel/trace/trace_events_filter.c.
#include "nee/measure/string_filter.hpp"

#include <cstring>
#include <fnmatch.h>

extern "C" {
#include <traceevent/event-parse.h>
}

#include "nee/base/text.hpp"
#include "nee/expr/scanner.hpp"
#include "nee/measure/call_strings.hpp"
#include "nee/measure/tracepoint.hpp"

namespace nee {
namespace {

constexpr std::string_view USER_STRING = ".ustring";
constexpr int MAX_NESTING = 32;

// In this order, && is the minimum and || the maximum.
enum Verdict {
	FAILS,
	UNKNOWN,
	PASSES
};

Verdict verdict_of(bool passes)
{
	return passes ? PASSES : FAILS;
}

template <typename Number>
bool compare(Number left, std::string_view operation, Number right)
{
	if (operation == "&")
		return left & right;
	if (left == right)
		return contains(operation, "=") && operation != "!=";
	return operation == "!=" || operation[0] == (left < right ? '<' : '>');
}

Verdict compare_text(std::string_view text, std::string_view operation, std::string_view literal)
{
	if (operation != "~")
		return verdict_of((text == literal) == (operation == "=="));
	const bool negated = consume(literal, "!");
	const bool matches = !fnmatch(std::string(literal).c_str(), std::string(text).c_str(), 0);
	return verdict_of(matches != negated);
}

// One pass over a filter. Without a hit it only checks the syntax.
class Evaluation {
public:
	Evaluation(std::string_view text, tep_event *layout, const Hit *hit = nullptr,
		   const std::vector<CallString> *strings = nullptr)
		: scanner_("filter", text, names_), layout_(layout), hit_(hit), strings_(strings)
	{
	}

	Result<Verdict> run()
	{
		const auto verdict = NEE_TRY(alternatives(0));
		if (!scanner_.rest().empty())
			return scanner_.error("expected && or ||");
		return verdict;
	}

private:
	Result<Verdict> alternatives(int depth)
	{
		Verdict any = FAILS;
		do {
			Verdict all = PASSES;
			do {
				const Verdict next = NEE_TRY(term(depth));
				all = std::min(all, next);
			} while (scanner_.accept("&&"));
			any = std::max(any, all);
		} while (scanner_.accept("||"));
		return any;
	}

	Result<Verdict> term(int depth)
	{
		if (depth > MAX_NESTING)
			return scanner_.error(
				format("it is nested more than %d deep", MAX_NESTING));
		if (scanner_.accept("!"))
			return Verdict(PASSES - NEE_TRY(term(depth + 1)));
		if (!scanner_.accept("("))
			return comparison();
		const Verdict inside = NEE_TRY(alternatives(depth + 1));
		if (!scanner_.accept(")"))
			return scanner_.error("expected )");
		return inside;
	}

	Result<Verdict> comparison()
	{
		const std::string name(scanner_.word());
		const tep_format_field *field = tep_find_any_field(layout_, name.c_str());
		const bool is_comm = !field && (name == "comm" || name == "COMM");
		if (!field && !is_comm && name != "cpu" && name != "CPU" && name != "common_cpu")
			return scanner_.error("expected a field of the tracepoint");
		scanner_.accept(scanner_.operand_name());

		const bool is_text = is_comm || (field && field->flags & TEP_FIELD_IS_POINTER &&
						 contains(field->type, "char *"));
		for (const std::string_view operation :
		     {"==", "!=", "<=", ">=", "<", ">", "&", "~"}) {
			const bool fits = operation == "==" || operation == "!=" ||
					  is_text == (operation == "~");
			if (fits && scanner_.accept(operation))
				return is_text ? on_text(field, operation)
					       : on_number(field, operation);
		}
		return scanner_.error(is_text ? "expected ==, != or ~" : "expected a comparison");
	}

	// With no field, the text is the thread's name.
	Result<Verdict> on_text(const tep_format_field *field, std::string_view operation)
	{
		const std::string_view rest = scanner_.rest();
		const bool quoted = starts_with(rest, "\"") || starts_with(rest, "'");
		const size_t end = quoted ? rest.find(rest[0], 1) : std::string_view::npos;
		if (end == std::string_view::npos)
			return scanner_.error("expected a string in quotes");
		const std::string_view literal = rest.substr(1, end - 1);
		scanner_.accept(rest.substr(0, end + 1));

		if (!hit_)
			return UNKNOWN;
		if (!field)
			return compare_text(hit_->comm, operation, literal);
		// For the kernel too, every comparison with a null pointer is false.
		if (!number_in(*field))
			return FAILS;
		for (size_t index = 0; strings_ && index < strings_->size(); index++) {
			const CallString &string = (*strings_)[index];
			if (string.offset == field->offset && string.value.known)
				return compare_text(string.value.bytes, operation, literal);
		}
		return UNKNOWN;
	}

	// With no field, the number is the CPU's.
	Result<Verdict> on_number(const tep_format_field *field, std::string_view operation)
	{
		if (const std::string_view rest = scanner_.rest(); starts_with(rest, "CPUS{")) {
			scanner_.accept(rest.substr(0, rest.find('}')));
			scanner_.accept("}");
			return UNKNOWN;
		}
		const std::string digits(scanner_.word("-"));
		char *end = nullptr;
		const uint64_t right = strtoull(digits.c_str(), &end, 0);
		if (digits.empty() || *end)
			return scanner_.error("expected a number");
		scanner_.accept(digits);

		if (!hit_)
			return UNKNOWN;
		if (!field)
			return verdict_of(compare(hit_->cpu, operation, int(right)));
		// Shifted to the top, both are compared at the field's own width.
		const int spare = 64 - 8 * std::clamp(field->size, 1, 8);
		const uint64_t left = number_in(*field) << spare;
		return verdict_of(
			field->flags & TEP_FIELD_IS_SIGNED
				? compare(int64_t(left), operation, int64_t(right << spare))
				: compare(left, operation, right << spare));
	}

	uint64_t number_in(const tep_format_field &field) const
	{
		uint64_t number = 0;
		if (size_t(field.offset) + field.size <= hit_->raw.size())
			memcpy(&number, &hit_->raw[field.offset], std::min(field.size, 8));
		return number;
	}

	const NameScope names_{nullptr};
	Scanner scanner_;
	tep_event *layout_;
	const Hit *hit_;
	const std::vector<CallString> *strings_;
};

// Removes and returns a name, a string in quotes, or else one character.
std::string take_token(std::string_view &text)
{
	size_t size = 0;
	while (size < text.size() && (isalnum(uint8_t(text[size])) || text[size] == '_'))
		size++;
	if (text[0] == '"' || text[0] == '\'')
		size = std::min(text.find(text[0], 1), text.size()) + 1;
	std::string token(text.substr(0, std::max<size_t>(size, 1)));
	text.remove_prefix(token.size());
	return token;
}

} // namespace

Result<std::shared_ptr<const StringFilter>> StringFilter::parse(const std::string &text,
								tep_event *layout)
{
	StringFilter filter;
	filter.layout_ = layout;
	for (std::string_view rest = text; layout && !rest.empty();) {
		const std::string token = take_token(rest);
		const tep_format_field *field = tep_find_field(layout, token.c_str());
		filter.text_ += token;
		if (!field || !is_user_string(*field))
			continue;
		// Without this, the kernel looks in its own memory, and so matches nothing.
		consume(rest, USER_STRING);
		filter.text_ += USER_STRING;
		filter.fields_.insert(token);
	}
	if (filter.fields_.empty())
		return std::shared_ptr<const StringFilter>();
	NEE_TRY(Evaluation(text, layout).run());
	return std::make_shared<const StringFilter>(std::move(filter));
}

// Any string that can be read matches "*".
std::string StringFilter::all_are_resident() const
{
	std::string all;
	for (const std::string &field : fields_)
		all.append(all.empty() ? "" : " && ").append(field).append(USER_STRING) +=
			" ~ \"*\"";
	return all;
}

std::string StringFilter::for_resident_hits() const
{
	return all_are_resident() + " && (" + text_ + ")";
}

std::string StringFilter::for_late_hits() const
{
	return "!(" + all_are_resident() + ")";
}

std::optional<bool> StringFilter::passes(const Hit &hit,
					 const std::vector<CallString> *strings) const
{
	const Result<Verdict> verdict = Evaluation(text_, layout_, &hit, strings).run();
	if (!verdict || *verdict == UNKNOWN)
		return std::nullopt;
	return *verdict == PASSES;
}

} // namespace nee
