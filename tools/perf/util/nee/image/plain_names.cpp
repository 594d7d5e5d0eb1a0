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

// From "void ns::box<int>::put<char>(char) const".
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
	return adopt(rust_demangle(std::string(symbol).c_str(), options));
}

// Where `part` first is outside any angle brackets. The > of -> is not one.
size_t find_outside_brackets(std::string_view text, std::string_view part)
{
	int depth = 0;
	for (size_t at = 0; at < text.size(); at++) {
		if (!depth && starts_with(text.substr(at), part))
			return at;
		depth += (text[at] == '<') - (text[at] == '>' && !(at && text[at - 1] == '-'));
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

std::string last_rust_part(const std::string &path)
{
	const size_t at = path.rfind("::");
	return at == NOWHERE || !(isalpha(uint8_t(path[0])) || path[0] == '_') ||
			       contains(path, " ")
		       ? path
		       : path.substr(at + 2);
}

// A name is the same in either mangling, but for its generic arguments.
Names rust_names(std::string_view symbol, const std::string &demangled)
{
	Names names{demangled};
	if (!is_rust_v0(symbol))
		names.push_back(demangle_rust(symbol, KEEP_RUST_HASHES));
	std::string shortest = without_rust_generics(demangled);

	if (const auto method = rust_method(demangled)) {
		const std::string type = without_rust_generics(method->type),
				  trait = without_rust_generics(method->trait),
				  rest = without_rust_generics(method->rest);
		if (!trait.empty())
			names.insert(names.end(), {"<" + type + " as " + trait + ">" + rest,
						   "<" + last_rust_part(type) + " as " +
							   last_rust_part(trait) + ">" + rest,
						   trait + rest});
		names.push_back(method->type + method->rest);
		shortest = type + rest;
	}
	// v0 numbers its closures, as in {closure#0}.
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

Names linker_names(std::string_view symbol)
{
	if (contains(symbol, ".cold") || contains(symbol, ".part.") || starts_with(symbol, "_ZT") ||
	    starts_with(symbol, "_ZG"))
		return {};
	// Compilers' copies of a function, which take its calls.
	for (const char *mark : {".isra.", ".constprop.", ".lto_priv.", ".llvm."})
		symbol = symbol.substr(0, symbol.find(mark));
	if (const std::string rust = demangle_rust(symbol); !rust.empty())
		return rust_names(symbol, rust);
	const std::string demangled = demangle(symbol);
	return demangled == symbol ? go_names(symbol) : cxx_names(demangled);
}

// From "*hot app.js:7:13" or "hot-0-turbofan".
Names v8_names(std::string_view name)
{
	for (const std::string_view tier : {"-turbofan", "-liftoff"}) {
		if (ends_with(name, tier)) {
			name.remove_suffix(tier.size());
			return {std::string(name.substr(0, name.rfind('-')))};
		}
	}
	if (name.find_first_of("~^+*") == 0)
		name.remove_prefix(1);
	size_t end = name.find(' ');
	const bool accessor = starts_with(name, "get ") || starts_with(name, "set ");
	if (accessor && name.find(' ', end + 1) != NOWHERE)
		end = name.find(' ', end + 1);
	if (!end)
		return {};
	return {std::string(name), std::string(name.substr(0, end))};
}

// From "int org.demo.Hot.hot(int, int)".
Names java_names(std::string_view name)
{
	name.remove_prefix(name.find(' ') + 1);
	const size_t parameters = name.find('(');
	const std::string_view method = name.substr(0, parameters);
	const size_t dot = method.rfind('.');
	const size_t type = dot && dot != NOWHERE ? method.rfind('.', dot - 1) + 1 : 0;
	return {std::string(name), std::string(name.substr(type)), std::string(method),
		std::string(method.substr(type))};
}

// "Dictionary+Enumerator" for "Dictionary`2+Enumerator[System.Char,System.Int32]".
std::string without_type_arguments(std::string_view generic)
{
	std::string type(generic.substr(0, generic.find('[')));
	for (size_t at; (at = type.find('`')) != NOWHERE;)
		type.erase(at, type.find('+', at) - at);
	return type;
}

// From "instance void [Shop] Shop.Box`1[System.Int32]::Put(!0)[OptimizedTier1]".
Names dotnet_names(std::string_view name)
{
	const size_t colons = name.find("::"), start = name.rfind("] ", colons) + 2;
	const std::string type = without_type_arguments(name.substr(start, colons - start));
	const std::string method(name.substr(colons + 2, name.find('(', colons) - colons - 2));

	Names names{std::string(name.substr(start, name.rfind('[') - start))};
	for (const std::string &owner : {type, type.substr(type.rfind('.') + 1)})
		names.insert(names.end(), {owner + "::" + method, owner + "." + method});
	return names;
}

Names runtime_names(std::string_view name)
{
	if (consume(name, "JS:") || consume(name, "LazyCompile:") || consume(name, "Function:"))
		return v8_names(name);
	if (consume(name, "Builtin:"))
		return {std::string(name)};
	if (consume(name, "py::") || starts_with(name, "TRACE_"))
		return {std::string(name.substr(0, name.find(':')))};
	if (ends_with(name, "]") && contains(name, ")[") && contains(name, "::") &&
	    name.find("] ") < name.find("::"))
		return dotnet_names(name);
	const size_t parameters = name.find('(');
	if (ends_with(name, ")") && parameters != NOWHERE && name.find(' ') < parameters)
		return java_names(name);
	return linker_names(name);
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

std::vector<std::string> plain_names(std::string_view symbol, bool generated)
{
	return generated ? runtime_names(symbol) : linker_names(symbol);
}

} // namespace nee
