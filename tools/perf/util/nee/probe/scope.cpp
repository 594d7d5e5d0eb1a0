// SPDX-License-Identifier: GPL-2.0
/*
 * Answers the questions of the filter and fetch parsers for a probe: registers come from the
 * CPU's table, arguments from the site's plan, and variables from the process's symbols.
 */
#include "nee/probe/scope.hpp"

#include <cinttypes>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/expr/fetch.hpp"
#include "nee/expr/filter.hpp"
#include "nee/expr/scanner.hpp"
#include "nee/image/dwarf/parameters.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/name_pattern.hpp"

namespace nee {
namespace {

// The value of a thread-local symbol is an offset, and not an address.
bool is_thread_local(const ElfImage *image, const Symbol &wanted)
{
	for (const Section &section :
	     image ? sections_of(image->handle()) : std::vector<Section>()) {
		GElf_Sym symbol;
		const bool is_table =
			section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM;
		for (int index = 0; is_table && gelf_getsym(section.data(), index, &symbol);
		     index++) {
			if (GELF_ST_TYPE(symbol.st_info) == STT_TLS &&
			    symbol.st_shndx != SHN_UNDEF && symbol.st_value == wanted.address &&
			    symbol.st_size == wanted.size)
				return true;
		}
	}
	return false;
}

Result<std::optional<Symbol>> find_in(const CodeUnit &unit, std::string_view name)
{
	const NamePattern pattern(std::string(name), true);
	const ElfImage *image = unit.source->elf.get();
	std::optional<Symbol> found;
	Fit closest = Fit::None;
	bool several = false;
	if (!image)
		return found;

	for (const Symbol &symbol : image->symbols()) {
		const auto fit = pattern.fit(symbol);
		if (fit > closest) {
			closest = fit;
			found = symbol;
			several = false;
		}
		several |= found && fit == closest && symbol.address != found->address;
	}
	if (several)
		return fail("several symbols in %s have that name", image->path().c_str());
	if (!found)
		return found;
	if (is_thread_local(image, *found) || is_thread_local(image->debug_file(), *found))
		return fail("it is thread-local, and has no one address");
	found->address += unit.bias;
	return found;
}

Expression in_register(uint8_t number)
{
	return {{LWFP_OP_REG, 0, number}};
}

// With a null `at`, only syntax is being checked, so every symbol and argument exists.
class ProbeNames final : public FetchScope {
public:
	ProbeNames(const Operands *operands, const Scope *at) : FetchScope(operands), at_(at) {}

	std::optional<Operand> find_register(std::string_view name) const override
	{
		if (const auto vector = arch::vector_register(name))
			return Operand{{{}, {ValueType::Kind::Float, sizeof(double), {}}, {}},
				       {{LWFP_OP_VECTOR, 0, *vector}}};
		const auto part = arch::register_in_filter(name);
		if (!part)
			return std::nullopt;
		Operand value{{{}, {ValueType::Kind::Hex, part->size, {}}, {}},
			      in_register(part->number)};
		if (part->size < sizeof(uint64_t))
			value.code.push_back({LWFP_OP_ZEXT, 0, part->size * 8UL});
		return value;
	}

	std::string register_list(bool with_vectors) const override
	{
		return with_vectors ? format("%s %s", arch::REGISTER_LIST, arch::VECTOR_LIST)
				    : arch::REGISTER_LIST;
	}

	Expression stack_pointer() const override { return in_register(arch::STACK_POINTER); }

	// A USDT probe's, or else where the function's calling convention has it.
	Result<Operand> argument(uint64_t position) const override
	{
		if (!at_)
			return numbered_argument(nullptr, 0, 0, nullptr, position);
		if (at_->unit && !at_->site.role.entry) {
			if (const Operand *found =
				    find_operand(*operands(), "arg" + std::to_string(position)))
				return *found;
			return fail(
				"there is no such argument here; $argN is for a function's entry or a USDT probe");
		}

		const uint64_t address = at_->site.address;
		const CodeUnit *unit = at_->unit;
		if (!unit)
			at_->code.for_each([&](const CodeRef &other) {
				if (other->holds(address))
					unit = other.get();
			});
		const ElfImage *elf = unit ? unit->source->elf.get() : nullptr;
		if (unit && !elf && !operands()->empty()) {
			if (position > operands()->size())
				return fail("%s has no such argument",
					    printable(unit->name).c_str());
			return (*operands())[position - 1];
		}
		if (unit && !elf && !runtime_of(*unit).follows_c_abi())
			return fail(
				"$argN is not known in %s, whose runtime has its own calling convention; name a register, such as %%ax",
				printable(unit->name).c_str());
		return numbered_argument(elf, elf ? unit->bias : 0, address, at_->site.inlined_die,
					 position);
	}

	Result<Operand> return_value() const override
	{
		Operand value{{}, in_register(arch::RESULT_REGISTERS[0])};
		if (!at_)
			return value;
		if (!at_->site.role.exit)
			return fail("$retval is for a probe with %%return");
		if (const Operand *declared = find_operand(*operands(), "retval"))
			return *declared;
		if (at_->site.role.tail_call)
			value.problem = "tail call";
		return value;
	}

	// A symbol of the site's own file, or else of any other in the process.
	Result<Variable> variable(std::string_view name) const override
	{
		if (!at_)
			return Variable{};
		Result<std::optional<Symbol>> found =
			at_->unit ? find_in(*at_->unit, name) : std::optional<Symbol>();
		at_->code.for_each([&](const CodeRef &other) {
			if (found && !*found)
				found = find_in(*other, name);
		});
		const std::optional<Symbol> symbol = NEE_TRY(found);
		if (!symbol)
			return fail("no file that is loaded has that symbol");
		return Variable{symbol->address, symbol->size};
	}

	// Where an offset in the site's own file is loaded.
	Result<uint64_t> file_offset(uint64_t offset) const override
	{
		if (!at_)
			return 0;
		const CodeUnit *unit = at_->unit;
		if (!unit || !unit->source->elf)
			return fail("the probe was not named in an ELF file");
		for (const Segment &segment : unit->source->elf->segments()) {
			if (offset - segment.offset < segment.file_size)
				return unit->bias + segment.address + (offset - segment.offset);
		}
		return fail("offset %#" PRIx64 " of %s is not loaded", offset,
			    unit->source->path.c_str());
	}

private:
	const Scope *at_;
};

} // namespace

Result<Operands> compile_fetch(std::string_view text, const Scope *scope)
{
	return parse_fetch(text, ProbeNames(scope ? &scope->site.operands : nullptr, scope));
}

Result<Expression> compile_filter(std::string_view text, const Operands &names)
{
	return NEE_TRY(parse_filter(text, ProbeNames(&names, nullptr))).code;
}

Result<bool> filter_needs_names(std::string_view text)
{
	return NEE_TRY(parse_filter(text, ProbeNames(nullptr, nullptr))).needs_site;
}

} // namespace nee
