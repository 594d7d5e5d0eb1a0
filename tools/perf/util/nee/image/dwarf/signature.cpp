// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/signature.hpp"

#include <algorithm>
#include <dwarf.h>

namespace nee {
namespace {

constexpr size_t MAX_PARAMETERS = 64;
// Link-time optimization makes a chain of two.
constexpr unsigned MAX_ORIGINS = 8;

// The die for the source's declaration, of which this one may describe a copy.
Dwarf_Die origin_of(Dwarf_Die die)
{
	for (unsigned depth = 0; depth < MAX_ORIGINS; depth++) {
		const auto origin = referenced_die(die, DW_AT_abstract_origin);

		if (!origin)
			break;
		die = *origin;
	}
	return die;
}

// Go lists its results as variable parameters.
std::vector<Dwarf_Die> listed_parameters(Dwarf_Die function, bool results)
{
	std::vector<Dwarf_Die> parameters;

	for (Dwarf_Die child : children_of(function)) {
		const bool pack = dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack;

		for (Dwarf_Die die : pack ? children_of(child) : std::vector{child}) {
			if (dwarf_tag(&die) == DW_TAG_formal_parameter &&
			    flag_attribute(die, DW_AT_variable_parameter) == results &&
			    parameters.size() < MAX_PARAMETERS)
				parameters.push_back(die);
		}
	}
	return parameters;
}

// A copy of a function may list its parameters in another order, and leave some out. Those are
// taken from the declaration, where they have no location.
std::vector<Dwarf_Die> declared_parameters(Dwarf_Die function, bool &complete)
{
	const std::vector<Dwarf_Die> listed = listed_parameters(function, false);
	std::vector<Dwarf_Die> declared;
	size_t matched = 0;

	for (Dwarf_Die parameter : listed_parameters(origin_of(function), false)) {
		const auto copy = std::find_if(listed.begin(), listed.end(), [&](Dwarf_Die die) {
			return origin_of(die).addr == parameter.addr;
		});

		if (copy != listed.end()) {
			declared.push_back(*copy);
			matched++;
		} else if (declared.empty() || !flag_attribute(parameter, DW_AT_artificial)) {
			// gcc declares hidden parameters after `this` that only some constructors
			// take.
			declared.push_back(parameter);
		}
	}
	complete = listed.size() >= declared.size();
	return matched == listed.size() ? declared : listed;
}

} // namespace

bool Parameter::contradicts(const Location &conventional) const
{
	return location && location->front().is_register() && !conventional.empty() &&
	       !location->front().is_same_place(conventional.front());
}

Signature signature_of(Dwarf_Die function, const DwarfSite &site)
{
	Signature signature{};

	for (Dwarf_Die die : declared_parameters(function, signature.complete)) {
		if (auto shape = shape_of(die))
			signature.parameters.push_back(
				{die, std::move(*shape), described_location(die, site)});
	}
	for (Dwarf_Die die : listed_parameters(function, true)) {
		// Go lists some twice in a function that defers a call.
		const auto same = [&](const Parameter &other) {
			return die_name(other.die) == die_name(die);
		};

		if (auto shape = shape_of(die);
		    shape && std::none_of(signature.results.begin(), signature.results.end(), same))
			signature.results.push_back(
				{die, std::move(*shape), Error{"optimized out"}});
	}
	return signature;
}

std::vector<Shape> shapes_of(const std::vector<Parameter> &parameters)
{
	std::vector<Shape> shapes;

	shapes.reserve(parameters.size());
	for (const Parameter &parameter : parameters)
		shapes.push_back(parameter.shape);
	return shapes;
}

} // namespace nee
