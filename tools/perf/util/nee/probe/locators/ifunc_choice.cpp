// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/locators/ifunc_choice.hpp"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <sys/auxv.h>

#include "nee/base/text.hpp"
#include "nee/image/flow/slots.hpp"

namespace nee {
namespace {

uint64_t word_in(std::string_view bytes)
{
	uint64_t word = 0;
	if (bytes.size() == sizeof(word))
		memcpy(&word, bytes.data(), sizeof(word));
	return word;
}

uint64_t word_at(const Process &process, uint64_t address)
{
	return word_in(process.read({address, address + sizeof(uint64_t)}));
}

// The C library's time() and gettimeofday() are the vDSO's, which is the same in every process.
std::optional<uint64_t> in_vdso(const Process &process, std::string_view name)
{
	static void *const own = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
	consume(name, "__");
	const void *function = own ? dlsym(own, ("__vdso_" + std::string(name)).c_str()) : nullptr;
	for (const Mapping &mapping : process.mappings()) {
		if (function && mapping.path == "[vdso]")
			return mapping.start + uintptr_t(function) - getauxval(AT_SYSINFO_EHDR);
	}
	return std::nullopt;
}

// While a library is being mapped, a slot's address holds some other part of its file.
bool is_relocated(const Process &process, const CodeUnit &unit, uint64_t slot, uint64_t value)
{
	const ElfImage &elf = *unit.source->elf;
	const Mapping *home = process.mapping_at(slot + unit.bias),
		      *target = process.mapping_at(value);
	const auto is_in_place = [&](const Segment &segment) {
		return slot - segment.address < segment.file_size &&
		       home->start - home->offset == unit.bias + segment.address - segment.offset;
	};
	const uint64_t linked = word_in(elf.bytes_at({slot, slot + sizeof(uint64_t)}));
	return home && target && target->executable && value - unit.bias != linked &&
	       std::any_of(elf.segments().begin(), elf.segments().end(), is_in_place);
}

} // namespace

std::vector<uint64_t> Imports::slots_for(const std::shared_ptr<const ElfImage> &elf,
					 std::string_view name)
{
	const auto [known, is_new] = files_.try_emplace(elf);
	auto &by_name = known->second;
	if (is_new)
		for_each_slot(*elf, [&](const Slot &slot) {
			if (slot.kind == Slot::Kind::Import)
				by_name.emplace(slot.name, slot.address);
		});
	std::vector<uint64_t> slots;
	for (auto [slot, last] = by_name.equal_range(name); slot != last; ++slot)
		slots.push_back(slot->second);
	return slots;
}

std::optional<uint64_t> chosen_implementation(const ProcessCode &code, const CodeUnit &unit,
					      std::string_view name, const Ifunc &ifunc,
					      Imports &imports)
{
	const Process &process = code.process();
	const auto is_candidate = [&](uint64_t address) {
		return std::count(ifunc.implementations.begin(), ifunc.implementations.end(),
				  address - unit.bias);
	};
	if (starts_with(base_name(unit.source->path), "libc.") ||
	    starts_with(base_name(unit.source->path), "libc-")) {
		if (const std::optional<uint64_t> address = in_vdso(process, name))
			return address;
	}
	if (ifunc.slot) {
		const uint64_t value = word_at(process, ifunc.slot + unit.bias);
		if (is_candidate(value) || is_relocated(process, unit, ifunc.slot, value))
			return value;
	}
	// Another file's slot may still be lazy, or be bound to another definition.
	std::optional<uint64_t> chosen;
	code.for_each([&](const CodeRef &user) {
		if (chosen || !user->source->elf)
			return;
		for (const uint64_t slot : imports.slots_for(user->source->elf, name)) {
			if (const uint64_t value = word_at(process, slot + user->bias);
			    is_candidate(value))
				chosen = value;
		}
	});
	return chosen;
}

} // namespace nee
