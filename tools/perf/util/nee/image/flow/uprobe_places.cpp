// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/uprobe_places.hpp"

#include "nee/image/go_functions.hpp"
#include "nee/image/usdt/usdt.hpp"

namespace nee {

using Kind = arch::Encoding::Kind;

UprobePlaces::UprobePlaces(const std::shared_ptr<const ElfImage> &elf, const CodeSurvey &survey,
			   const Range &text)
	: survey_(survey), go_(elf->go_functions()), named_(text)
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

bool UprobePlaces::has(uint64_t address) const
{
	return named_.has(address) ||
	       (go_ && survey_.instruction_at(address).kind == Kind::Return &&
		go_->holding(address));
}

} // namespace nee
