// SPDX-License-Identifier: GPL-2.0
#include "nee/image/plain_names.hpp"

#include <cstdlib>
#include <cxxabi.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

using Names = std::vector<std::string>;

constexpr size_t NOWHERE = std::string_view::npos;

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

// Rust's older mangling ends each path in a hash.
std::string_view without_rust_hash(std::string_view name)
{
	constexpr size_t HASH_DIGITS = 16;
	const size_t at = name.rfind("::h");
	const bool hashed = at != NOWHERE && name.size() - at == 3 + HASH_DIGITS &&
			    parse_hex(name.substr(at + 3));
	return hashed ? name.substr(0, at) : name;
}

// From "void ns::box<int>::put<char>(char) const".
Names cxx_names(const std::string &demangled)
{
	const std::string whole =
		erase_all(erase_all(demangled, "[abi:", "]"), "(anonymous ", ")::");
	const size_t parameters = std::min(opening_of_last(whole, '(', ')'), whole.size());
	const std::string_view head =
		without_rust_hash(std::string_view(whole).substr(0, parameters));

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

Names linker_names(std::string_view symbol)
{
	if (contains(symbol, ".cold") || contains(symbol, ".part.") || starts_with(symbol, "_ZT") ||
	    starts_with(symbol, "_ZG"))
		return {};
	// Compilers' copies of a function, which take its calls.
	for (const char *mark : {".isra.", ".constprop.", ".lto_priv.", ".llvm."})
		symbol = symbol.substr(0, symbol.find(mark));
	std::string demangled = demangle(symbol);
	return demangled == symbol ? Names{std::move(demangled)} : cxx_names(demangled);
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

std::string demangle(std::string_view symbol)
{
	std::string name(symbol);
	if (!starts_with(symbol, "_Z"))
		return name;
	if (char *demangled = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)) {
		name = demangled;
		free(demangled);
	}
	return name;
}

std::vector<std::string> plain_names(std::string_view symbol, bool generated)
{
	return generated ? runtime_names(symbol) : linker_names(symbol);
}

} // namespace nee
