// SPDX-License-Identifier: GPL-2.0
#include "nee/image/folded_code.hpp"

#include <algorithm>
#include <dwarf.h>
#include <set>
#include <unordered_map>

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/base/text.hpp"
#include "nee/image/dwarf/debug_info.hpp"
#include "nee/image/dwarf/function_dies.hpp"
#include "nee/image/dwarf/types.hpp"
#include "nee/image/dwarf/unit_filter.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr uint64_t MAX_COMMENT_BYTES = 4096;
constexpr uint64_t MAX_STUB_BYTES = 16;

using NamesByAddress = std::map<uint64_t, std::set<std::string>>;

bool is_mangled(std::string_view symbol)
{
	return starts_with(symbol, "_Z") || starts_with(symbol, "_R");
}

// Where DWARF can be silent on a folded function: LLVM merges Rust's functions and C++
// destructors by making aliases, and g++ gives no symbol to what has internal linkage.
bool folds_without_trace(std::string_view symbol)
{
	constexpr size_t RUST_HASH_BYTES = sizeof("17h0123456789abcdefE") - 1;
	return starts_with(symbol, "_R") || starts_with(symbol, "_ZL") ||
	       contains(symbol, "_GLOBAL__N_") || ends_with(origin_of(symbol).family(), "D_Ev") ||
	       (symbol.size() > RUST_HASH_BYTES &&
		starts_with(symbol.substr(symbol.size() - RUST_HASH_BYTES), "17h"));
}

// As __libc_malloc and malloc are.
bool are_named_alike(std::string_view one, std::string_view other)
{
	return contains(one, other) || contains(other, one);
}

// lld, mold and gold can, and each leaves its name.
bool linker_can_fold(const ElfImage &elf)
{
	for (const Section &section : sections_of(elf.handle())) {
		if (section.name == ".note.gnu.gold-version")
			return true;
		if (section.name != ".comment")
			continue;
		std::string text(std::min(section.sh_size, MAX_COMMENT_BYTES), '\0');
		if (elf.read(section.sh_offset, text.size(), text.data()) &&
		    (contains(text, "LLD") || contains(text, "mold")))
			return true;
	}
	return false;
}

// gcc folds static functions into aliases.
std::set<uint64_t> addresses_with_global_names(const ElfImage &elf, const NamesByAddress &among)
{
	std::set<uint64_t> addresses;
	for (const Section &table : sections_of(elf.handle())) {
		Elf_Data *entries = table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM
					    ? table.data()
					    : nullptr;
		GElf_Sym symbol;
		for (int index = 0; entries && gelf_getsym(entries, index, &symbol); index++) {
			if (GELF_ST_BIND(symbol.st_info) != STB_LOCAL &&
			    among.count(symbol.st_value))
				addresses.insert(symbol.st_value);
		}
	}
	return addresses;
}

// Of the others, gcc leaves only a jump to the function that stays.
uint64_t past_stub(const ElfImage &elf, const Symbol &symbol)
{
	if (symbol.size > MAX_STUB_BYTES)
		return symbol.address;
	const std::string_view code = elf.bytes_at({symbol.address, symbol.address + symbol.size});
	Decoder decoder{};
	std::optional<Step> step = decoder.decode(code, symbol.address);
	if (step && step->kind == Step::Kind::Padding)
		step = decoder.decode(code.substr(step->size), step->end());
	return step && step->kind == Step::Kind::Jump && step->is_direct() ? step->first.value
									   : symbol.address;
}

// The functions that some units define, by the address of the code that runs for them.
class Definitions {
public:
	void add_unit(Dwarf_Die unit)
	{
		// An assembler describes every symbol, alias or not.
		if (!units_.insert(unit.addr).second ||
		    dwarf_srclang(&unit) == DW_LANG_Mips_Assembler)
			return;
		for_each_function(unit, false, [this](Dwarf_Die die, const std::string &) {
			if (dwarf_hasattr(&die, DW_AT_declaration) ||
			    dwarf_hasattr(&die, DW_AT_inline))
				return;
			const char *name = linkage_name_of(die) ?: dwarf_diename(&die);
			const bool had_code = dwarf_hasattr(&die, DW_AT_low_pc) ||
					      dwarf_hasattr(&die, DW_AT_ranges);
			if (const uint64_t entry = entry_address_of(die); name && entry)
				names_[entry].insert(name);
			else if (name)
				homeless_[name] |= !had_code;
		});
	}

	void place_by_symbols(const ElfImage &elf)
	{
		for (size_t index = 0; !homeless_.empty() && index < elf.symbols().size();
		     index++) {
			const Symbol &symbol = elf.symbols()[index];
			const auto function =
				homeless_.find(symbol.name.substr(0, symbol.name.find('.')));
			if (function == homeless_.end() || symbol.kind != Symbol::Kind::Code)
				continue;
			const uint64_t code =
				function->second ? past_stub(elf, symbol) : symbol.address;
			stubs_[symbol.address] = code;
			names_[code].emplace(function->first);
		}
	}

	// Empty unless there are several.
	std::set<std::string> sharing(uint64_t address)
	{
		const auto stub = stubs_.find(address);
		const std::set<std::string> &names =
			names_[stub == stubs_.end() ? address : stub->second];
		return names.size() > 1 ? names : std::set<std::string>();
	}

private:
	std::set<const void *> units_;
	NamesByAddress names_;
	// Those without an address, and whether it was the compiler that left it out.
	std::unordered_map<std::string_view, bool> homeless_;
	std::map<uint64_t, uint64_t> stubs_;
};

Definitions definitions_near(const ElfImage &elf,
			     const std::map<uint64_t, FittingFunction> &functions,
			     const NamesByAddress &others, bool across_units)
{
	Definitions definitions{};
	const DebugInfo *dwarf = elf.debug_info();
	if (!dwarf)
		return definitions;
	std::vector<std::string> words;
	for (const auto &[address, function] : functions) {
		if (const std::optional<Dwarf_Die> unit = dwarf->unit_at(address))
			definitions.add_unit(*unit);
		if (const auto names = others.find(address);
		    across_units && names != others.end()) {
			words.push_back(function.origin.function);
			words.insert(words.end(), names->second.begin(), names->second.end());
		}
	}
	if (!words.empty()) {
		UnitFilter filter(std::move(words), false);
		for (const Dwarf_Die &unit : dwarf->units()) {
			if (filter.may_name(unit))
				definitions.add_unit(unit);
		}
	}
	definitions.place_by_symbols(elf);
	return definitions;
}

} // namespace

std::map<uint64_t, std::string>
find_folded(const ElfImage &elf, const std::map<uint64_t, FittingFunction> &functions,
	    const std::function<bool(std::string_view symbol)> &is_wanted)
{
	const auto is_other = [&](uint64_t address, std::string_view symbol) {
		const SymbolOrigin origin = origin_of(symbol);
		return origin.family() != functions.at(address).origin.family() &&
		       !is_wanted(symbol) && !is_wanted(origin.function);
	};
	NamesByAddress others;
	for (const Symbol &symbol : elf.symbols()) {
		if (symbol.kind == Symbol::Kind::Code && symbol.size &&
		    functions.count(symbol.address) && is_other(symbol.address, symbol.name))
			others[symbol.address].insert(origin_of(symbol.name).function);
	}
	const bool by_linker = !others.empty() && linker_can_fold(elf);
	const std::set<uint64_t> global =
		others.empty() ? std::set<uint64_t>() : addresses_with_global_names(elf, others);
	auto definitions = definitions_near(elf, functions, others, by_linker);

	std::map<uint64_t, std::string> folded;
	for (const auto &[address, function] : functions) {
		for (const std::string &name : definitions.sharing(address)) {
			if (is_other(address, name))
				folded.try_emplace(address, name);
		}
		const std::string &own = function.origin.function;
		const bool described = elf.debug_info() && elf.debug_info()->unit_at(address);
		for (const std::string &name : others[address]) {
			if (is_mangled(own) && is_mangled(name)
				    ? !described || folds_without_trace(name)
				    : !described && (by_linker || !global.count(address)) &&
					      !are_named_alike(own, name))
				folded.try_emplace(address, name);
		}
	}
	return folded;
}

} // namespace nee
