// SPDX-License-Identifier: GPL-2.0
#include "nee/image/symbol_origin.hpp"

#include <algorithm>
#include <optional>

#include "nee/base/text.hpp"
#include "nee/image/plain_names.hpp"

namespace nee {
namespace {

using Role = SymbolOrigin::Role;

constexpr size_t NOWHERE = std::string_view::npos;

struct Suffix {
	std::string_view word;
	Role role{};
};

// What gcc and LLVM append after a dot. Most are followed by a dot and a number.
constexpr Suffix SUFFIXES[] = {
	{"constprop", Role::Clone},   {"isra", Role::Clone},	    {"lto_priv", Role::Clone},
	{"localalias", Role::Clone},  {"clone", Role::Clone},	    {"llvm", Role::Clone},
	{"__uniq", Role::Clone},      {"argprom", Role::Clone},	    {"argelim", Role::Clone},
	{"specialized", Role::Clone}, {"memprof", Role::Clone},	    {"cfi", Role::Clone},
	{"default", Role::Clone},     {"part", Role::Tail},	    {"cold", Role::Cold},
	{"warm", Role::Helper},	      {"__part", Role::Helper},	    {"eh", Role::Helper},
	{"_omp_fn", Role::Helper},    {"_omp_cpyfn", Role::Helper}, {"_loopfn", Role::Helper},
	{"omp", Role::Helper},	      {"simdclone", Role::Helper},  {"resolver", Role::Helper},
	{"ifunc", Role::Helper},      {"cfi_jt", Role::Helper}};

constexpr std::string_view COROUTINE_SUFFIXES[] = {"actor", "resume", "destroy", "cleanup"};

// How the versions of a function with target_clones, or with several targets, are named.
constexpr std::string_view TARGET_PREFIXES[] = {
	"arch_", "avx",	   "sse", "ssse", "fma",   "bmi",     "popcnt", "aes",
	"mmx",	 "pclmul", "xop", "gfni", "lzcnt", "vpclmul", "f16c",	"x86"};

bool is_number(std::string_view word)
{
	return !word.empty() && word.find_first_not_of("0123456789") == NOWHERE;
}

std::optional<Role> role_of(std::string_view word, bool mangled)
{
	for (const Suffix &suffix : SUFFIXES) {
		if (word == suffix.word)
			return suffix.role;
	}
	if (starts_with(word, "omp_") ||
	    (mangled &&
	     std::count(std::begin(COROUTINE_SUFFIXES), std::end(COROUTINE_SUFFIXES), word)))
		return Role::Helper;
	for (const std::string_view target : TARGET_PREFIXES) {
		if (starts_with(word, target))
			return Role::Clone;
	}
	return is_number(word) ? std::optional(Role::Clone) : std::nullopt;
}

// Removes the Itanium ABI's <call-offset>: h NUMBER _ or v NUMBER _ NUMBER _.
bool consume_call_offset(std::string_view &text)
{
	int numbers = consume(text, "h") ? 1 : consume(text, "v") ? 2 : 0;
	if (!numbers)
		return false;
	for (; numbers; numbers--) {
		text.remove_prefix(std::min(text.find_first_not_of("n0123456789"), text.size()));
		if (!consume(text, "_"))
			return false;
	}
	return true;
}

// The function that a thunk leads to, without its "_Z".
std::optional<std::string_view> target_of_thunk(std::string_view symbol)
{
	if (!consume(symbol, "_ZT"))
		return std::nullopt;
	const bool covariant = consume(symbol, "c");
	if (!consume_call_offset(symbol) || (covariant && !consume_call_offset(symbol)))
		return std::nullopt;
	return symbol;
}

// The function of _ZGV<isa><mask><lanes><parameters>_<function>.
std::optional<std::string_view> scalar_of_vector(std::string_view symbol)
{
	const size_t end = symbol.find('_', 1);
	if (!starts_with(symbol, "_ZGV") || end == NOWHERE || !islower(uint8_t(symbol[4])))
		return std::nullopt;
	return symbol.substr(end + 1);
}

} // namespace

bool SymbolOrigin::is_deleting_destructor() const
{
	return starts_with(function, "_Z") && ends_with(function, "D0Ev");
}

std::string SymbolOrigin::family() const
{
	if (go) {
		const std::vector<std::string> names = plain_names(function);
		return names.empty() ? function : names.back();
	}
	// C1, D0 and the like come last in a nested name, but for template arguments and ABI tags.
	std::string name = function;
	for (size_t at = 1; starts_with(name, "_ZN") && at + 1 < name.size(); at++) {
		if (name[at] >= '0' && name[at] <= '4' && contains("CD", {&name[at - 1], 1}) &&
		    contains("EIB", {&name[at + 1], 1}))
			name[at] = '_';
	}
	return name;
}

bool SymbolOrigin::wraps(const SymbolOrigin &inner) const
{
	if (family() != inner.family())
		return false;
	if (role == Role::Thunk)
		return true;
	if (inner.role == Role::Tail)
		return role != Role::Tail;
	if (!version.empty() && !inner.version.empty() && version != inner.version)
		return true;
	return !go && function != inner.function && !inner.is_deleting_destructor();
}

SymbolOrigin origin_of(std::string_view symbol, bool go)
{
	if (go)
		return {std::string(symbol), Role::Whole, true};
	if (starts_with(symbol, ".omp") || starts_with(symbol, "OUTLINED_FUNCTION_"))
		return {std::string(symbol), Role::Helper};
	const bool mangled = starts_with(symbol, "_Z") || starts_with(symbol, "_R");

	// Suffixes pile up, as in f.part.0.cold, and the one furthest from Whole decides.
	Role role{Role::Whole};
	for (size_t dot; (dot = symbol.rfind('.')) != NOWHERE && dot;) {
		const std::optional<Role> added = role_of(symbol.substr(dot + 1), mangled);
		if (!added)
			break;
		role = std::max(role, *added);
		symbol = symbol.substr(0, dot);
	}
	if (const std::optional<std::string_view> target = target_of_thunk(symbol))
		return {"_Z" + std::string(*target), std::max(role, Role::Thunk)};
	if (const std::optional<std::string_view> scalar = scalar_of_vector(symbol))
		return {std::string(*scalar), std::max(role, Role::Vector)};
	return {std::string(symbol), role};
}

} // namespace nee
