// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/enclu.hpp"

#include <algorithm>

#include "nee/image/dwarf/frame_table.hpp"

namespace nee {
namespace {

// How far a symbol that has no size is taken to reach.
constexpr uint64_t LABEL_REACH = 4096;
// How far from an exit pointer its ERESUME can be.
constexpr uint64_t RESUME_REACH = 256;

std::optional<uint64_t> function_holding(const ElfImage &elf, uint64_t address)
{
	std::optional<uint64_t> start;

	for (const Symbol &symbol : elf.symbols()) {
		if (symbol.kind != Symbol::Kind::Data && symbol.address < address &&
		    address - symbol.address < (symbol.size ? symbol.size : LABEL_REACH))
			start = std::max(start.value_or(0), symbol.address);
	}
	if (const std::optional<Range> part = FrameTable(elf).part_at(address))
		start = std::max(start.value_or(0), part->start);
	return start;
}

} // namespace

EnclaveGates find_enclave_gates(const ElfImage &elf)
{
	std::vector<EnclaveGate> found;
	EnclaveGates gates;

	for (const Range &range : elf.code_ranges()) {
		const std::string_view code = elf.bytes_at(range);

		for (size_t at = 0; (at = code.find(arch::ENCLU, at)) != code.npos; at++) {
			const uint64_t address = range.start + at;
			const std::optional<uint64_t> start = function_holding(elf, address);
			if (!start) {
				gates.has_others |=
					arch::seems_to_choose_eenter(code.substr(0, at));
				continue;
			}
			const Range lead_in{*start, address + arch::ENCLU.size()};
			auto gate = arch::enclave_gate_ending(elf.bytes_at(lead_in), *start);

			if (gate && !range.holds(gate->side_exit))
				gate->side_exit = 0;
			if (gate)
				found.push_back(*gate);
		}
	}
	// An exit pointer may do a little before it resumes, with the leaf that the processor gave.
	std::copy_if(found.begin(), found.end(), std::back_inserter(gates.known),
		     [&](const auto &gate) {
			     return gate.exit_pointer ||
				    std::none_of(found.begin(), found.end(),
						 [&](const EnclaveGate &other) {
							 return other.exit_pointer &&
								gate.before - other.exit_pointer <
									RESUME_REACH;
						 });
		     });
	return gates;
}

} // namespace nee
