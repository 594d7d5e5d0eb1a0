// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/function_table.hpp"

#include "nee/env/runtimes/runtime.hpp"
#include "nee/image/go_functions.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/image/symbol_origin.hpp"

namespace nee {

size_t FunctionTable::number_of(const CodeUnit &unit, const Symbol &symbol)
{
	const ElfImage *elf = unit.source->elf.get();
	if (!elf) {
		const std::vector<std::string> names = generated_plain_names(symbol.name);
		return names.empty() ? number_of(symbol.name) : add(names.front(), names.back());
	}
	const GoFunctions *go = elf->go_functions();
	const SymbolOrigin origin =
		origin_of(symbol.name, go && go->holding(symbol.address - unit.bias));
	if (!origin.takes_calls() && origin.role != SymbolOrigin::Role::Tail)
		return number_of(demangle(symbol.name));
	const std::vector<std::string> names = plain_names(origin.function);
	// Go's wrappers have the function's shortest name, and nothing else in common with it.
	return add(origin.go ? names.back() : names.front(), names.back());
}

size_t FunctionTable::number_of(std::string_view name)
{
	const std::string whole(name);
	return add(whole, whole);
}

size_t FunctionTable::add(const std::string &full_name, const std::string &short_name)
{
	const auto [known, is_new] = numbers_.try_emplace(full_name, functions_.size());
	if (is_new) {
		auto &users = *users_.try_emplace(short_name).first;
		users.second++;
		functions_.push_back({&known->first, &users});
	}
	return known->second;
}

const std::string &FunctionTable::name_of(size_t number) const
{
	const Function &function = functions_[number];
	return function.short_name->second > 1 ? *function.full_name : function.short_name->first;
}

} // namespace nee
