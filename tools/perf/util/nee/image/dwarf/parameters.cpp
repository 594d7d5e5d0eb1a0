// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/parameters.hpp"

#include <algorithm>
#include <dwarf.h>
#include <set>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/debug_info.hpp"
#include "nee/image/dwarf/go_signature.hpp"
#include "nee/image/dwarf/object_operands.hpp"

namespace nee {
namespace {

using arch::Convention;

constexpr uint64_t WORD = sizeof(uint64_t);

// The first range of a function that has a cold part is the hot one.
uint64_t entry_of(Dwarf_Die function)
{
	Dwarf_Addr base, start = 0, end;

	dwarf_ranges(&function, 0, &base, &start, &end);
	return start;
}

// Of the function as its source declares it.
Convention convention_of(Dwarf_Die function)
{
	Dwarf_Die unit;

	if (number_attribute(function, DW_AT_calling_convention).value_or(DW_CC_normal) >=
	    DW_CC_lo_user)
		return Convention::Unknown;
	switch (dwarf_srclang(dwarf_diecu(&function, &unit, nullptr, nullptr))) {
	case DW_LANG_C89:
	case DW_LANG_C:
	case DW_LANG_C99:
	case DW_LANG_C11:
	case 0x2c: // C17
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
	case 0x2a: // C++17
	case 0x2b: // C++20
		return Convention::SystemV;
	case DW_LANG_Rust:
		// A closure's first argument is not listed.
		if (starts_with(die_name(function), "{"))
			return Convention::Unknown;
		return dwarf_hasattr_integrate(&function, DW_AT_linkage_name)
			       ? Convention::Rust
			       : Convention::RustOrSystemV;
	default:
		return Convention::Unknown;
	}
}

// LLVM says so, since release 15, of a function whose parameters or result it has changed.
bool is_marked_uncallable(Dwarf_Die function)
{
	return number_attribute(function, DW_AT_calling_convention) == uint64_t(DW_CC_nocall);
}

// Whether it is a clone that may have lost its result.
bool is_reduced_clone(const Symbol &function)
{
	return contains(function.name, ".isra.") || contains(function.name, ".part.");
}

// Whether it is a clone that may have lost some of its parameters.
bool is_clone(const Symbol &function)
{
	return is_reduced_clone(function) || contains(function.name, ".constprop.") ||
	       contains(function.name, ".specialized.") || contains(function.name, ".argprom") ||
	       contains(function.name, ".argelim");
}

bool is_constant(const Result<Location> &location)
{
	return location && location->front().code.size() == 1 &&
	       location->front().code.front().op == LWFP_OP_CONST;
}

std::vector<Location> conventional_locations(Dwarf_Die function, const Signature &signature)
{
	return arch::argument_locations(convention_of(function), shape_of(function),
					shapes_of(signature.parameters));
}

// At the entry the calling convention is better than DWARF, which in unoptimized
// code tells where the prologue will put an argument, and in optimized code may
// tell what the first statement makes of it. But it holds only if the compiler has
// kept the signature: gcc renames a function when it does not, and LLVM may not say.
// Returns false if there is a sign that the signature has changed.
bool apply_convention(Dwarf_Die function, Signature &signature)
{
	if (!signature.complete || is_marked_uncallable(function))
		return false;
	const bool gcc = from_gcc(function);
	std::vector<Location> locations = conventional_locations(function, signature);

	for (size_t index = 0; index < locations.size(); index++) {
		if (signature.parameters[index].contradicts(locations[index]))
			return false;
	}
	for (size_t index = 0; index < locations.size(); index++) {
		Parameter &parameter = signature.parameters[index];
		const bool maybe_dropped = !gcc && !parameter.shape.scalars.empty() &&
					   (!dwarf_hasattr(&parameter.die, DW_AT_location) ||
					    is_constant(parameter.location));

		if (!maybe_dropped)
			parameter.location = std::move(locations[index]);
		else if (!flag_attribute(function, DW_AT_external))
			return false;
	}
	return true;
}

const GoFunction *go_function_at(const ElfImage &elf, uint64_t linked)
{
	return elf.go_functions() ? elf.go_functions()->holding(linked) : nullptr;
}

// A function, or an inlined copy of one, at one of its instructions.
struct Call {
	Dwarf_Die function;
	Signature signature{};
	bool at_entry;		 // of the function or the copy
	bool follows_convention; // the arguments are where the source's declaration puts them
};

std::optional<Call> call_at(const ElfImage &elf, uint64_t bias, uint64_t address, InlinedDie copy,
			    bool clone)
{
	const uint64_t linked = address - bias;

	elf.download_debug_file();
	const DebugInfo *info = elf.debug_info();
	const auto outer = info ? info->function_at(linked) : std::nullopt;
	Dwarf_Die function = outer.value_or(Dwarf_Die());

	if (!outer ||
	    (copy && !dwarf_die_addr_die(info->handle(), const_cast<void *>(copy), &function)))
		return std::nullopt;
	const bool at_entry = linked == entry_of(*outer);
	const DwarfSite site{*outer,
			     linked,
			     bias,
			     at_entry,
			     at_entry ? nullptr : info->frames_at(linked),
			     copy != nullptr};
	Call call{function, signature_of(function, site), at_entry || copy, false};

	if (!at_entry || copy)
		return call;
	if (const GoFunction *go = go_function_at(elf, linked))
		place_go_signature(go_convention(elf, *go), *go, call.signature);
	else
		call.follows_convention = !clone && apply_convention(function, call.signature);
	return call;
}

void append(Operands &operands, const std::string &name, const Parameter &parameter)
{
	for (Operand &operand : object_operands(name, parameter.shape, parameter.location))
		operands.push_back(std::move(operand));
}

Operands parameter_operands(const std::optional<Call> &call)
{
	if (!call)
		return {};
	const std::vector<Parameter> &parameters = call->signature.parameters;
	std::multiset<std::string> names;
	Operands operands{};

	for (const Parameter &parameter : parameters)
		names.insert(die_name(parameter.die));
	for (size_t index = 0; index < parameters.size(); index++) {
		std::string name = die_name(parameters[index].die);

		// The members of a parameter pack share a name, to which gcc adds #N. Go's blanks
		// are ~pN.
		if (name.empty() || name == "_" || name.find_first_of("#~") != std::string::npos ||
		    names.count(name) > 1)
			name = format("arg%zu", index + 1);
		append(operands, name, parameters[index]);
	}
	return operands;
}

// Several results are shown like the members of a struct. Those without names are ~r0, ~r1...
Operands go_result_operands(const std::vector<Parameter> &results)
{
	Operands operands{};

	for (size_t index = 0; index < results.size(); index++) {
		const std::string name = die_name(results[index].die);
		const std::string member =
			starts_with(name, "~") ? format(".r%zu", index) : "." + name;

		append(operands, results.size() > 1 ? "retval" + member : "retval", results[index]);
	}
	return operands;
}

Operand unavailable(const std::string &problem)
{
	return {{{}, {}, problem}, {}};
}

// What `word` would hold if the call had followed the convention.
Operand value_of_word(const Call &call, const Piece &word)
{
	const std::vector<Location> conventional =
		conventional_locations(call.function, call.signature);

	for (size_t index = 0; index < conventional.size(); index++) {
		const Parameter &parameter = call.signature.parameters[index];
		uint64_t offset = 0;

		for (const Piece &piece : conventional[index]) {
			const bool by_pointer =
				piece.in_memory && Piece{piece.code}.is_same_place(word);

			if (by_pointer || piece.is_same_place(word)) {
				if (!parameter.location)
					return unavailable(parameter.location.error().message);
				const Expression code =
					by_pointer
						? address_in(*parameter.location, 0, 1)
						: value_in(*parameter.location, offset,
							   std::min(parameter.shape.size - offset,
								    WORD));
				return code.empty() ? unavailable("optimized out")
						    : Operand{{}, code};
			}
			offset += piece.size;
		}
	}
	return unavailable("not passed to this copy of the function");
}

Operand read_word(Convention convention, uint64_t position)
{
	return {{}, value_in({arch::argument_word(convention, position)}, 0, WORD)};
}

} // namespace

Operands parameters_at(const ElfImage &elf, uint64_t bias, const Symbol &function, uint64_t address)
{
	return parameter_operands(call_at(elf, bias, address, nullptr, is_clone(function)));
}

Operands inlined_parameters_at(const ElfImage &elf, uint64_t bias, InlinedDie copy,
			       uint64_t address)
{
	return parameter_operands(call_at(elf, bias, address, copy, false));
}

Operands result_of(const ElfImage &elf, uint64_t bias, const Symbol &function)
{
	const auto call = call_at(elf, bias, function.address, nullptr, true);

	if (call && !call->signature.results.empty())
		return go_result_operands(call->signature.results);
	const auto shape = call ? shape_of(call->function) : std::nullopt;

	if (!shape)
		return {};
	if (is_reduced_clone(function) || is_marked_uncallable(call->function))
		return object_operands("retval", *shape,
				       Error{"this clone of the function may not return it"});
	return object_operands("retval", *shape,
			       arch::result_location(convention_of(call->function), *shape));
}

Result<Operand> numbered_argument(const ElfImage *elf, uint64_t bias, uint64_t address,
				  InlinedDie copy, uint64_t position)
{
	if (!elf)
		return read_word(Convention::SystemV, position);
	if (const GoFunction *go = go_function_at(*elf, address - bias)) {
		const auto convention = go_convention(*elf, *go);

		if (copy)
			return unavailable("inlined");
		if (convention == Convention::Unknown)
			return Error{
				"$argN is not known for " + std::string(go->name) +
				", which is Go assembly and may take its arguments either way; name a register or $stackN"};
		return read_word(convention, position);
	}

	const Symbol *symbol = elf->function_holding(address - bias);
	const bool clone = symbol && is_clone(*symbol);
	const auto call = call_at(*elf, bias, address, copy, clone);

	if (!call && (clone || copy))
		return unavailable("a clone without DWARF");
	if (call && call->at_entry && !call->follows_convention)
		return value_of_word(*call, arch::argument_word(Convention::SystemV, position));
	if (call &&
	    number_attribute(call->function, DW_AT_calling_convention) >= uint64_t(DW_CC_lo_user))
		return fail(
			"$argN is not known for %s, which has a calling convention of its own; name a register or a parameter",
			die_name(call->function).c_str());
	return read_word(Convention::SystemV, position);
}

} // namespace nee
