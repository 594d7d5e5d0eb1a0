// SPDX-License-Identifier: GPL-2.0
/*
 * Go's DWARF cannot be taken at its word. It has no location for a result or for an argument in a
 * register that is too large to optimize, it gets the sizes of pieces wrong, and it omits the
 * dictionary of a generic function and, in older releases, parameters called _.
 *
 * So the calling convention places everything, provided that the signature is whole. It is if it
 * takes as much stack as .gopclntab says, and agrees with each register that DWARF names.
 */
#include "nee/image/dwarf/go_signature.hpp"

#include <algorithm>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr const char *INCOMPLETE = "DWARF omits part of the signature";

bool is_on_stack(const Location &location)
{
	return !location.empty() && location.front().in_memory;
}

// In a signature that is not whole, DWARF is still right about which registers are used, and
// about the place of what cannot be in registers.
Result<Location> trusted_location(const Parameter &parameter, const Location &conventional)
{
	const Location described = NEE_TRY(parameter.location);
	std::vector<Piece> registers;

	std::copy_if(described.begin(), described.end(), std::back_inserter(registers),
		     [](const Piece &piece) { return piece.is_register(); });
	if (registers.size() == parameter.shape.scalars.size())
		return arch::scalars_in(registers, parameter.shape);
	if (is_on_stack(described) && is_on_stack(conventional))
		return described;
	return Error{INCOMPLETE};
}

} // namespace

arch::Convention go_convention(const ElfImage &image, const GoFunction &function)
{
	const Symbol *symbol = image.function_holding(function.start);

	if (!image.go_functions()->uses_registers() || (symbol && ends_with(symbol->name, ".abi0")))
		return arch::Convention::GoStack;
	return function.assembly ? arch::Convention::Unknown : arch::Convention::Go;
}

void place_go_signature(arch::Convention convention, const GoFunction &function,
			Signature &signature)
{
	std::vector<Parameter> &parameters = signature.parameters, &results = signature.results;
	const auto known = [](const Parameter &parameter) { return parameter.shape.known; };

	if (convention == arch::Convention::Unknown ||
	    !std::all_of(parameters.begin(), parameters.end(), known) ||
	    !std::all_of(results.begin(), results.end(), known)) {
		for (auto *list : {&parameters, &results}) {
			for (Parameter &parameter : *list)
				parameter.location = Error{"the calling convention is not known"};
		}
		return;
	}
	const arch::GoCall call =
		arch::go_call(convention, shapes_of(parameters), shapes_of(results));
	bool whole = call.stack_bytes == function.argument_bytes;

	for (size_t index = 0; index < parameters.size(); index++)
		whole &= !parameters[index].contradicts(call.arguments[index]);
	for (size_t index = 0; index < parameters.size(); index++)
		parameters[index].location =
			whole ? call.arguments[index]
			      : trusted_location(parameters[index], call.arguments[index]);
	// Results in registers do not depend on the parameters.
	for (size_t index = 0; index < results.size(); index++)
		results[index].location = whole || !is_on_stack(call.results[index])
						  ? Result<Location>(call.results[index])
						  : Error{INCOMPLETE};
}

} // namespace nee
