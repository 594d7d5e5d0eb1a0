// SPDX-License-Identifier: GPL-2.0
#include "nee/image/plain_names.hpp"

#include <algorithm>
#include <cstdlib>
#include <cxxabi.h>

#include "nee/base/text.hpp"

// From libiberty, whose header each distribution puts in a different place.
extern "C" char *rust_demangle(const char *mangled, int options);

namespace nee {
namespace {

using Names = std::vector<std::string>;

constexpr size_t NOWHERE = std::string_view::npos;
// Taking a name apart is quadratic in its nesting, and real ones are far shorter.
constexpr size_t MAX_MANGLED_BYTES = 16 << 10;
constexpr int KEEP_RUST_HASHES = 1 << 3; // DMGL_VERBOSE

// Where the bracket opens that the last `close` in the text ends.
size_t opening_of_last(std::string_view text, char open, char close)
{
	int depth = 0;
	for (size_t at = text.rfind(close) + 1; at--;) {
		depth += (text[at] == close) - (text[at] == open);
		if (!depth)
			return at;
	}
	return NOWHERE;
}

// Where an operator's name starts, after which brackets and spaces mean nothing.
size_t operator_start(std::string_view name)
{
	constexpr std::string_view WORD = "operator";
	const size_t at = name.rfind(WORD);
	if (at == NOWHERE || (at && name[at - 1] != ':' && name[at - 1] != ' '))
		return name.size();
	const char next = at + WORD.size() < name.size() ? name[at + WORD.size()] : '_';
	return isalnum(uint8_t(next)) || next == '_' ? name.size() : at;
}

std::string erase_all(std::string text, std::string_view open, std::string_view close)
{
	for (size_t start, end;
	     (start = text.find(open)) != NOWHERE && (end = text.find(close, start)) != NOWHERE;)
		text.erase(start, end + close.size() - start);
	return text;
}

// From "void ns::box<int>::put<char>(char) const": that, and then without the result, without the
// parameters, and without the template arguments.
Names cxx_names(const std::string &demangled)
{
	const std::string whole =
		erase_all(erase_all(demangled, "[abi:", "]"), "(anonymous ", ")::");
	const size_t parameters = std::min(opening_of_last(whole, '(', ')'), whole.size());
	const std::string_view head = std::string_view(whole).substr(0, parameters);

	const size_t tail = operator_start(head);
	size_t start = 0;
	std::string bare;
	int depth = 0;
	for (size_t at = 0; at < tail; at++) {
		const char letter = head[at];
		depth += letter == '<' || letter == '(';
		if (!depth && letter == ' ') {
			start = at + 1;
			bare.clear();
		} else if (!depth) {
			bare += letter;
		}
		depth -= letter == '>' || letter == ')';
	}
	bare += head.substr(tail);
	return {demangled, whole.substr(start), std::string(head.substr(start)), bare};
}

// Takes over a string from malloc(); empty for null.
std::string adopt(char *allocated)
{
	std::string text = allocated ? allocated : "";
	free(allocated);
	return text;
}

// Empty unless the symbol is Rust's.
std::string demangle_rust(std::string_view symbol, int options = 0)
{
	if (symbol.size() > MAX_MANGLED_BYTES)
		return {};
	return adopt(rust_demangle(std::string(symbol).c_str(), options));
}

// Where `part` first is outside any angle brackets. The > of -> is not one.
size_t find_outside_brackets(std::string_view text, std::string_view part)
{
	int depth = 0;
	for (size_t at = 0; at < text.size(); at++) {
		if (at && text.substr(at - 1, 2) == "->")
			continue;
		if (!depth && starts_with(text.substr(at), part))
			return at;
		depth += (text[at] == '<') - (text[at] == '>');
	}
	return NOWHERE;
}

// "a::B::f" for "a::B<u8>::f::<u32>".
std::string without_rust_generics(std::string_view path)
{
	std::string bare;
	for (size_t open; (open = path.find('<')) != NOWHERE;) {
		bare += path.substr(0, open);
		if (ends_with(bare, "::"))
			bare.resize(bare.size() - 2);
		const size_t close = find_outside_brackets(path.substr(open + 1), ">");
		path.remove_prefix(close == NOWHERE ? path.size() : open + close + 2);
	}
	return bare += path;
}

// A function in an impl block.
struct RustMethod {
	std::string type, trait; // the trait may be empty
	std::string rest;	 // "::price"
};

// From "<Type as Trait>::f" or "<Type>::f"; or in the older mangling, also from
// "module::<impl Trait for Type>::f" or "module::<impl Type>::f".
std::optional<RustMethod> rust_method(std::string_view name)
{
	const size_t open = starts_with(name, "<") ? 0 : find_outside_brackets(name, "<impl ");
	const size_t size =
		open == NOWHERE ? NOWHERE : find_outside_brackets(name.substr(open + 1), ">");
	if (size == NOWHERE)
		return std::nullopt;
	std::string_view inside = name.substr(open + 1, size);
	const bool trait_first = consume(inside, "impl ");
	const std::string_view word = trait_first ? " for " : " as ";
	RustMethod method{std::string(inside), {}, std::string(name.substr(open + size + 2))};

	if (const size_t at = find_outside_brackets(inside, word); at != NOWHERE) {
		method.trait = inside.substr(at + word.size());
		method.type.resize(at);
		if (trait_first)
			std::swap(method.type, method.trait);
	}
	return method;
}

// Without generics, and with each impl block written as its type.
std::string bare_rust_path(std::string_view path)
{
	const auto method = rust_method(path);
	return method ? bare_rust_path(method->type) + without_rust_generics(method->rest)
		      : without_rust_generics(path);
}

// "Pot" for "yard::Pot". A type that is not a path, such as "&yard::Pot", stays whole.
std::string last_rust_part(const std::string &path)
{
	const size_t at = path.rfind("::");
	return at == NOWHERE || !(isalpha(uint8_t(path[0])) || path[0] == '_') ||
			       contains(path, " ")
		       ? path
		       : path.substr(at + 2);
}

// Both manglings give the same names, except that only v0 has the actual generic arguments.
Names rust_names(std::string_view symbol, const std::string &demangled)
{
	Names names{demangled};
	if (!is_rust_v0(symbol))
		names.push_back(demangle_rust(symbol, KEEP_RUST_HASHES));
	std::string shortest = bare_rust_path(demangled);

	if (const auto method = rust_method(demangled)) {
		const std::string type = bare_rust_path(method->type),
				  trait = without_rust_generics(method->trait),
				  rest = without_rust_generics(method->rest);
		if (!trait.empty())
			names.insert(names.end(), {"<" + type + " as " + trait + ">" + rest,
						   "<" + last_rust_part(type) + " as " +
							   last_rust_part(trait) + ">" + rest,
						   trait + rest});
		names.push_back(method->type + method->rest);
	}
	// v0 has {closure#0} where the older mangling has {{closure}}.
	if (contains(shortest, "{closure#"))
		names.push_back(shortest);
	for (size_t at = 0; (at = shortest.find("{closure#", at)) != NOWHERE;)
		shortest.replace(at, shortest.find('}', at) - at, "{{closure}");
	names.push_back(shortest);
	return names;
}

// From "example.org/shop.(*Box[go.shape.int]).Put" or "runtime.memhash.abi0". A symbol from C has
// none of these marks, and keeps its one name.
Names go_names(std::string_view symbol)
{
	Names names{std::string(symbol)};
	const auto add = [&](std::string name) {
		if (name != names.back())
			names.push_back(std::move(name));
	};
	if (ends_with(symbol, ".abi0"))
		symbol.remove_suffix(std::string_view(".abi0").size());
	std::string name(symbol);
	// The types of a generic function, and not the array in type:.eq.[2]string.
	if (const size_t open = name.find('['), close = name.rfind(']');
	    open && open < close && close != NOWHERE && name[open - 1] != '.')
		name.erase(open, close + 1 - open);
	// The linker escapes a dot in the last part of a package's path.
	for (size_t at = 0; (at = name.find("%2e", at)) != NOWHERE;)
		name.replace(at, 3, ".");

	std::string by_value = name;
	if (const size_t open = name.find(".(*"), close = name.find(").", open); close != NOWHERE)
		by_value.erase(close, 1).erase(open + 1, 2);
	for (const std::string &whole : {name, by_value}) {
		add(whole);
		add(whole.substr(whole.rfind('/') + 1));
	}
	return names;
}

} // namespace

bool is_rust_v0(std::string_view symbol)
{
	return starts_with(symbol, "_R") && !demangle_rust(symbol).empty();
}

std::string demangle(std::string_view symbol)
{
	std::string name = demangle_rust(symbol);
	if (name.empty() && starts_with(symbol, "_Z"))
		name = adopt(abi::__cxa_demangle(std::string(symbol).c_str(), nullptr, nullptr,
						 nullptr));
	return name.empty() ? std::string(symbol) : name;
}

std::vector<std::string> plain_names(std::string_view symbol)
{
	if (const std::string rust = demangle_rust(symbol); !rust.empty())
		return rust_names(symbol, rust);
	const std::string demangled = demangle(symbol);
	return demangled == symbol ? go_names(symbol) : cxx_names(demangled);
}

} // namespace nee
