// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/parameters.hpp"

#include <algorithm>
#include <cstdlib>
#include <dwarf.h>
#include <set>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/calling_convention.hpp"
#include "nee/image/dwarf/debug_info.hpp"

namespace nee {
namespace {

using Kind = ValueType::Kind;

constexpr size_t MAX_PARAMETERS = 64;
constexpr size_t MAX_MEMBERS_SHOWN = 8;
constexpr uint64_t MAX_BYTES_SHOWN = 64;
constexpr uint32_t STR_BYTES = 256;
constexpr uint64_t WORD = sizeof(uint64_t);

// The first range of a function that has a cold part is the hot one.
uint64_t entry_of(Dwarf_Die function)
{
	Dwarf_Addr base, start = 0, end;

	dwarf_ranges(&function, 0, &base, &start, &end);
	return start;
}

std::vector<Dwarf_Die> listed_parameters(Dwarf_Die function)
{
	std::vector<Dwarf_Die> parameters;

	for (Dwarf_Die child : children_of(function)) {
		const bool pack = dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack;

		for (Dwarf_Die die : pack ? children_of(child) : std::vector{child}) {
			// Go lists its results as variable parameters.
			if (dwarf_tag(&die) == DW_TAG_formal_parameter &&
			    !flag_attribute(die, DW_AT_variable_parameter) &&
			    parameters.size() < MAX_PARAMETERS)
				parameters.push_back(die);
		}
	}
	return parameters;
}

// A copy of a function that is also inlined may list them in another order.
std::vector<Dwarf_Die> parameters_of(Dwarf_Die function)
{
	std::vector<Dwarf_Die> parameters = listed_parameters(function);
	const auto position = [](Dwarf_Die parameter) {
		auto origin = referenced_die(parameter, DW_AT_abstract_origin);

		return origin ? dwarf_dieoffset(&*origin) : 0;
	};

	if (std::all_of(parameters.begin(), parameters.end(), position))
		std::stable_sort(
			parameters.begin(), parameters.end(),
			[&](Dwarf_Die a, Dwarf_Die b) { return position(a) < position(b); });
	return parameters;
}

// Such a copy may also leave some out.
bool lists_all_parameters(Dwarf_Die function)
{
	const auto origin = referenced_die(function, DW_AT_abstract_origin);
	const auto written = [](Dwarf_Die die) {
		const std::vector<Dwarf_Die> all = listed_parameters(die);

		return std::count_if(all.begin(), all.end(), [](Dwarf_Die parameter) {
			return !flag_attribute(parameter, DW_AT_artificial);
		});
	};

	return !origin || written(function) >= written(*origin);
}

Convention convention_of(Dwarf_Die function)
{
	Dwarf_Die unit;

	if (number_attribute(function, DW_AT_calling_convention).value_or(DW_CC_normal) !=
	    DW_CC_normal)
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

// These clones may have lost their result.
bool is_reduced_clone(const Symbol &function)
{
	return contains(function.name, ".isra.") || contains(function.name, ".part.");
}

// And these some of their parameters.
bool is_clone(const Symbol &function)
{
	return is_reduced_clone(function) || contains(function.name, ".constprop.") ||
	       contains(function.name, ".specialized.") || contains(function.name, ".argprom") ||
	       contains(function.name, ".argelim");
}

struct Parameter {
	Dwarf_Die die;
	Shape shape{};
	Result<Location> location;

	bool is_constant() const
	{
		return location && location->front().code.size() == 1 &&
		       location->front().code.front().op == LWFP_OP_CONST;
	}

	bool contradicts(const Location &conventional) const
	{
		if (!location || !location->front().is_register() || conventional.empty())
			return false;
		const lwfp_filter_insn &described = location->front().code.front();
		const Piece &expected = conventional.front();

		return !expected.is_register() || expected.code.front().op != described.op ||
		       expected.code.front().imm != described.imm;
	}
};

// At the entry the calling convention is better than DWARF, which in unoptimized
// code tells where the prologue will put an argument, and in optimized code may
// tell what the first statement makes of it. But it holds only if the compiler has
// kept the signature: gcc renames a function when it does not, and LLVM does not say.
void apply_convention(Dwarf_Die function, std::vector<Parameter> &parameters)
{
	const bool gcc = from_gcc(function);
	std::vector<Shape> shapes;

	shapes.reserve(parameters.size());
	for (const Parameter &parameter : parameters)
		shapes.push_back(parameter.shape);
	std::vector<Location> locations =
		argument_locations(convention_of(function), shape_of(function), shapes);

	for (size_t index = 0; index < locations.size(); index++) {
		if (parameters[index].contradicts(locations[index]))
			return;
	}
	for (size_t index = 0; index < locations.size(); index++) {
		Parameter &parameter = parameters[index];
		const bool maybe_dropped =
			!gcc && !parameter.shape.scalars.empty() &&
			(!dwarf_hasattr(&parameter.die, DW_AT_location) || parameter.is_constant());

		if (!maybe_dropped)
			parameter.location = std::move(locations[index]);
		else if (!flag_attribute(function, DW_AT_external))
			return;
	}
}

Operand read_scalar(const std::string &name, const Scalar &scalar, const Location &location)
{
	Operand operand{{name + scalar.path, scalar.type, {}},
			value_in(location, scalar.offset, scalar.size)};

	if (operand.code.empty())
		operand.problem = "optimized out";
	else if (scalar.size == 1 || scalar.size == 2 || scalar.size == 4)
		operand.code.push_back(
			{scalar.type.kind == Kind::Signed ? LWFP_OP_SEXT : LWFP_OP_ZEXT, 0,
			 scalar.size * 8});
	else if (scalar.size < WORD)
		operand.code.insert(
			operand.code.end(),
			{{LWFP_OP_CONST, 0, (1ULL << scalar.size * 8) - 1}, {LWFP_OP_AND, 0, 0}});
	return operand;
}

// Rust's &str is an address and a length.
Operand read_str(const std::string &name, const Shape &shape, const Location &location)
{
	Operand text{{name, {Kind::Bytes, STR_BYTES, shape.name}, {}}, value_in(location, 0, WORD)};
	const Expression length = value_in(location, WORD, WORD);

	if (text.code.empty() || length.empty())
		return {{name, text.type, "optimized out"}, {}};
	text.code.insert(text.code.end(), length.begin(), length.end());
	return text;
}

// What cannot be shown member by member is shown as words if it is small, or else as bytes.
Operands read_opaque(const std::string &name, const Shape &shape, const Location &location)
{
	const auto word = [&](const char *path, uint64_t offset) {
		const uint32_t size = std::min(shape.size - offset, WORD);

		return read_scalar(name, {path, offset, {Kind::Hex, size, shape.name}, size},
				   location);
	};
	const uint32_t size = std::min(shape.size, MAX_BYTES_SHOWN);
	Operand bytes{{name, {Kind::Bytes, size, shape.name}, {}}, address_in(location, 0, size)};

	if (bytes.code.empty() || size == 1 || size == 2 || size == 4 || size % WORD == 0) {
		if (size <= WORD)
			return {word("", 0)};
		if (size <= 2 * WORD)
			return {word(".low", 0), word(".high", WORD)};
	}
	if (bytes.code.empty())
		bytes.problem = "optimized out";
	else
		bytes.code.push_back({LWFP_OP_CONST, 0, size});
	return {bytes};
}

Operands read_object(const std::string &name, const Shape &shape, const Location &location)
{
	Operands operands{};

	// Like a reference, as its members mean little without its methods.
	if (shape.by_reference || (!shape.known && !shape.size)) {
		Expression address = address_in(location, 0, 1);
		const char *problem = address.empty() ? "optimized out" : "";

		return {{{name, {Kind::Hex, WORD, shape.name + " &"}, problem},
			 std::move(address)}};
	}
	if (shape.name == "&str")
		return {read_str(name, shape, location)};
	if (!shape.plain || shape.scalars.size() > MAX_MEMBERS_SHOWN)
		return shape.size ? read_opaque(name, shape, location) : operands;
	for (const Scalar &scalar : shape.scalars)
		operands.push_back(read_scalar(name, scalar, location));
	return operands;
}

// An object that cannot be had keeps its names, so that a filter is told why.
Operands operands_of(const std::string &name, const Shape &shape, const Result<Location> &location)
{
	auto operands = read_object(name, shape, location ? *location : Location());

	for (Operand &operand : operands) {
		if (!location)
			operand.problem = location.error().message;
	}
	return operands;
}

Operands operands_of(const std::vector<Parameter> &parameters)
{
	std::multiset<std::string> names;
	Operands operands{};

	for (const Parameter &parameter : parameters)
		names.insert(die_name(parameter.die));
	for (const Parameter &parameter : parameters) {
		std::string name = die_name(parameter.die);

		// The members of a parameter pack share a name, to which gcc adds #N.
		if (name.empty() || contains(name, "#") || names.count(name) > 1)
			name = format("arg%zu", size_t(&parameter - parameters.data()) + 1);
		for (Operand &operand : operands_of(name, parameter.shape, parameter.location))
			operands.push_back(std::move(operand));
	}
	return operands;
}

std::optional<Dwarf_Die> function_at(const ElfImage &elf, uint64_t address)
{
	elf.download_debug_file();
	return elf.debug_info() ? elf.debug_info()->function_at(address) : std::nullopt;
}

// `owner` is the function at the site, or a copy of another that is inlined into it.
std::vector<Parameter> described_parameters(const ElfImage &elf, Dwarf_Die owner, DwarfSite site)
{
	const std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> eh_frame(
		dwarf_getcfi_elf(elf.handle()), dwarf_cfi_end);
	Dwarf_Frame *frame = nullptr;
	std::vector<Parameter> parameters;

	if (!site.at_entry)
		site.frames = dwarf_cfi_addrframe(eh_frame.get(), site.address, &frame)
				      ? dwarf_getcfi(elf.debug_info()->handle())
				      : eh_frame.get();
	free(frame);
	for (Dwarf_Die parameter : parameters_of(owner)) {
		if (auto shape = shape_of(parameter))
			parameters.push_back({parameter, std::move(*shape),
					      described_location(parameter, site)});
	}
	return parameters;
}

} // namespace

Operands parameters_at(const ElfImage &elf, uint64_t bias, const Symbol &function, uint64_t address)
{
	const auto die = function_at(elf, address - bias);

	if (!die)
		return {};
	const bool at_entry = address - bias == entry_of(*die);
	auto parameters =
		described_parameters(elf, *die, {*die, address - bias, bias, at_entry, nullptr});

	if (at_entry && !is_clone(function) && lists_all_parameters(*die))
		apply_convention(*die, parameters);
	return operands_of(parameters);
}

Operands inlined_parameters_at(const ElfImage &elf, uint64_t bias, InlinedDie copy,
			       uint64_t address)
{
	const auto outer = function_at(elf, address - bias);
	Dwarf_Die die;

	if (!outer ||
	    !dwarf_die_addr_die(elf.debug_info()->handle(), const_cast<void *>(copy), &die))
		return {};
	return operands_of(described_parameters(
		elf, die,
		{*outer, address - bias, bias, address - bias == entry_of(*outer), nullptr}));
}

Operands result_of(const ElfImage &elf, uint64_t bias, const Symbol &function)
{
	const auto die = function_at(elf, function.address - bias);
	const auto shape = die ? shape_of(*die) : std::nullopt;

	if (!shape)
		return {};
	return operands_of("retval", *shape,
			   is_reduced_clone(function)
				   ? Error{"this clone of the function may not return it"}
				   : result_location(convention_of(*die), *shape));
}

Result<Operand> numbered_argument(const ElfImage *, uint64_t, uint64_t, InlinedDie copy,
				  uint64_t position)
{
	constexpr DwarfRegister REGISTERS[] = {DWARF_RDI, DWARF_RSI, DWARF_RDX,
					       DWARF_RCX, DWARF_R8,  DWARF_R9};

	if (copy)
		return Operand{{"", {}, "inlined"}, {}};
	const Piece piece = position <= 6
				    ? Piece::in_register(REGISTERS[position - 1])
				    : Piece::behind_register(DWARF_RSP, (position - 6) * WORD);
	return Operand{{}, value_in({piece}, 0, WORD)};
}

} // namespace nee
