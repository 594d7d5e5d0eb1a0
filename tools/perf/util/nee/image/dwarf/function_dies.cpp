// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/function_dies.hpp"

#include <dwarf.h>

#include "nee/image/dwarf/types.hpp"

namespace nee {
namespace {

constexpr unsigned MAX_SCOPE_DEPTH = 64;
constexpr unsigned MAX_REFERENCES = 16;

using Visitor = std::function<void(Dwarf_Die, const std::string &)>;

void visit_scope(Dwarf_Die parent, const std::string &scope, bool nested, unsigned depth,
		 const Visitor &visit)
{
	Dwarf_Die die;
	for (int end = depth == MAX_SCOPE_DEPTH || dwarf_child(&parent, &die); !end;
	     end = dwarf_siblingof(&die, &die)) {
		const int tag = dwarf_tag(&die);
		if (tag == DW_TAG_subprogram)
			visit(die, scope);
		const bool names = tag == DW_TAG_namespace || tag == DW_TAG_module ||
				   tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
				   tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type ||
				   (nested && tag == DW_TAG_subprogram);
		if ((!names && tag != DW_TAG_lexical_block) || !dwarf_haschildren(&die))
			continue;
		const char *name = names ? dwarf_diename(&die) : nullptr;
		visit_scope(die, name ? scope + name + "::" : scope, nested, depth + 1, visit);
	}
}

// The end of a chain of references by one attribute.
Dwarf_Die follow(Dwarf_Die die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Die next;
	for (unsigned left = MAX_REFERENCES;
	     left && dwarf_formref_die(dwarf_attr(&die, name, &attribute), &next); left--)
		die = next;
	return die;
}

} // namespace

void for_each_function(Dwarf_Die unit, bool nested, const Visitor &visit)
{
	visit_scope(unit, {}, nested, 0, visit);
}

Dwarf_Die abstract_instance_of(Dwarf_Die function)
{
	return follow(function, DW_AT_abstract_origin);
}

uint64_t entry_address_of(Dwarf_Die function)
{
	Dwarf_Addr base, start = 0, end;
	// Linkers put what they drop at zero, or at one, or at the very top.
	if (dwarf_entrypc(&function, &start) &&
	    dwarf_ranges(&function, 0, &base, &start, &end) <= 0)
		return 0;
	return int64_t(start) > 1 ? start : 0;
}

const char *linkage_name_of(Dwarf_Die function)
{
	Dwarf_Attribute attribute;
	for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
		if (dwarf_attr_integrate(&function, name, &attribute))
			return dwarf_formstring(&attribute);
	}
	return nullptr;
}

std::string FunctionNames::of(Dwarf_Die function)
{
	if (const char *linkage_name = linkage_name_of(function))
		return linkage_name;
	Dwarf_Die declaration = follow(abstract_instance_of(function), DW_AT_specification), unit;
	const auto [known, is_new] = scopes_.try_emplace(declaration.cu);
	auto &scopes = known->second;
	if (is_new && dwarf_diecu(&declaration, &unit, nullptr, nullptr)) {
		for_each_function(unit, true, [&](Dwarf_Die die, const std::string &scope) {
			if (!scope.empty() && !dwarf_hasattr(&die, DW_AT_linkage_name))
				scopes[die.addr] = scope;
		});
	}
	const auto scope = scopes.find(declaration.addr);
	return (scope == scopes.end() ? "" : scope->second) + die_name(function);
}

} // namespace nee
