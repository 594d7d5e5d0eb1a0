// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/enclu.hpp"

#include <algorithm>

namespace nee {
namespace {

// How far a symbol that has no size is taken to reach.
constexpr uint64_t LABEL_REACH = 4096;

std::optional<uint64_t> function_holding(const ElfImage &elf, uint64_t address)
{
	std::optional<uint64_t> start;

	for (const Symbol &symbol : elf.symbols()) {
		if (symbol.kind != Symbol::Kind::Data && symbol.address < address &&
		    address - symbol.address < (symbol.size ? symbol.size : LABEL_REACH))
			start = std::max(start.value_or(0), symbol.address);
	}
	return start;
}

} // namespace

std::vector<EnclaveGate> find_enclave_gates(const ElfImage &elf)
{
	std::vector<EnclaveGate> gates;

	for (const Range &range : elf.code_ranges()) {
		const std::string_view code = elf.bytes_at(range);

		for (size_t at = 0; (at = code.find(arch::ENCLU, at)) != code.npos; at++) {
			const uint64_t address = range.start + at;
			const std::optional<uint64_t> start = function_holding(elf, address);
			if (!start)
				continue;
			const Range lead_in{*start, address + arch::ENCLU.size()};
			if (const auto gate =
				    arch::enclave_gate_ending(elf.bytes_at(lead_in), *start))
				gates.push_back(*gate);
		}
	}
	return gates;
}

} // namespace nee
