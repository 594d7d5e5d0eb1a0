// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/uprobe_places.hpp"

#include "nee/image/dwarf/debug_info.hpp"
#include "nee/image/go_functions.hpp"
#include "nee/image/usdt/usdt.hpp"

namespace nee {

using Kind = arch::Encoding::Kind;

UprobePlaces::UprobePlaces(const std::shared_ptr<const ElfImage> &elf, const CodeSurvey &survey,
			   const Range &text)
	: elf_(*elf), survey_(survey), go_(elf->go_functions()), named_(text), statements_(text)
{
	for (const Symbol &symbol : elf->symbols())
		named_.add(symbol.address);
	const UsdtProbes probes(elf);
	for (const UsdtNote &note : probes.notes()) {
		named_.add(note.address);
		// libbpf takes a long nop that follows instead, since the kernel makes that a call.
		if (survey.instruction_at(note.address + 1).kind == Kind::Nop)
			named_.add(note.address + 1);
	}
}

void UprobePlaces::add_function(const Range &code)
{
	named_.add(code.start);

	const DebugInfo *const dwarf = elf_.debug_info();
	std::optional<Dwarf_Die> unit = dwarf ? dwarf->unit_at(code.start) : std::nullopt;
	Dwarf_Lines *rows;
	size_t count;
	if (!unit || dwarf_getsrclines(&*unit, &rows, &count) || !line_tables_.insert(rows).second)
		return;
	for (size_t index = 0; index < count; index++) {
		Dwarf_Line *const row = dwarf_onesrcline(rows, index);
		Dwarf_Addr address = 0;
		bool begins = false, ends = true;
		dwarf_lineaddr(row, &address);
		dwarf_linebeginstatement(row, &begins);
		dwarf_lineendsequence(row, &ends);
		if (begins && !ends)
			statements_.add(address);
	}
}

bool UprobePlaces::is_named(uint64_t address) const
{
	return named_.has(address) ||
	       (go_ && survey_.instruction_at(address).kind == Kind::Return &&
		go_->holding(address));
}

} // namespace nee
