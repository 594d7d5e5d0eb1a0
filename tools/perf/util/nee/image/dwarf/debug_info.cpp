// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/debug_info.hpp"

#include <dwarf.h>
#include <map>

namespace nee {
namespace {

// The dies that cover each address.
class DieRanges {
public:
	void add(Dwarf_Die covering, Dwarf_Die die)
	{
		Dwarf_Addr base, start, end;

		for (ptrdiff_t next = 0;
		     (next = dwarf_ranges(&covering, next, &base, &start, &end)) > 0;) {
			// A linker puts what it has discarded at zero, or at one.
			if (start > 1 && start < end)
				by_start_.try_emplace(start, end, die);
		}
	}

	std::optional<Dwarf_Die> find(uint64_t address) const
	{
		auto after = by_start_.upper_bound(address);

		if (after == by_start_.begin() || address >= (--after)->second.first)
			return std::nullopt;
		return after->second.second;
	}

private:
	std::map<uint64_t, std::pair<uint64_t, Dwarf_Die>> by_start_;
};

} // namespace

struct DebugInfo::Parts {
	std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf{nullptr, dwarf_end};
	std::vector<Dwarf_Die> units;
	DieRanges unit_ranges;
	std::map<const void *, DieRanges> functions;
};

DebugInfo::DebugInfo() : parts_(std::make_unique<Parts>()) {}
DebugInfo::~DebugInfo() = default;

std::unique_ptr<DebugInfo> DebugInfo::read(const ElfImage &image, Complain)
{
	for (const ElfImage *file : {&image, image.debug_file()}) {
		if (!file)
			continue;
		std::unique_ptr<DebugInfo> info(new DebugInfo);
		Parts &parts = *info->parts_;
		Dwarf_CU *unit = nullptr;
		Dwarf_Die die, split;
		uint8_t type;

		parts.dwarf.reset(dwarf_begin_elf(file->handle(), DWARF_C_READ, nullptr));
		while (!dwarf_get_units(parts.dwarf.get(), unit, &unit, nullptr, &type, &die,
					&split)) {
			if (type != DW_UT_compile && type != DW_UT_skeleton)
				continue;
			parts.units.push_back(type == DW_UT_skeleton && split.addr ? split : die);
			parts.unit_ranges.add(die, parts.units.back());
		}
		if (!parts.units.empty())
			return info;
	}
	return nullptr;
}

Dwarf *DebugInfo::handle() const
{
	return parts_->dwarf.get();
}

const std::vector<Dwarf_Die> &DebugInfo::units() const
{
	return parts_->units;
}

std::optional<Dwarf_Die> DebugInfo::unit_at(uint64_t address) const
{
	return parts_->unit_ranges.find(address);
}

std::optional<Dwarf_Die> DebugInfo::function_at(uint64_t address) const
{
	auto unit = unit_at(address);

	if (!unit)
		return std::nullopt;
	const auto [functions, is_new] = parts_->functions.try_emplace(unit->addr);
	const auto add = [](Dwarf_Die *function, void *ranges) -> int {
		static_cast<DieRanges *>(ranges)->add(*function, *function);
		return DWARF_CB_OK;
	};

	if (is_new)
		dwarf_getfuncs(&*unit, add, &functions->second, 0);
	return functions->second.find(address);
}

} // namespace nee
