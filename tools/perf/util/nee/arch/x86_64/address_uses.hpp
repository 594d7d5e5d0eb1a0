/* SPDX-License-Identifier: GPL-2.0 */
// Finds the instructions that use an address of code as a value, and what becomes of that value.
#ifndef PERF_NEE_ARCH_X86_64_ADDRESS_USES_HPP
#define PERF_NEE_ARCH_X86_64_ADDRESS_USES_HPP

#include <functional>
#include <string_view>
#include <vector>

#include "nee/base/range.hpp"

namespace nee::arch {

struct AddressUse {
	uint64_t address;
	uint64_t end; // of the instruction that takes it, or loads from it
};

// Adds the uses of addresses in `wanted`, and with `constants` those that are not relative to
// %rip. Nothing is decoded, so some are only bytes that look like a use.
void find_address_uses(std::string_view code, uint64_t address, const Range &wanted, bool constants,
		       std::vector<AddressUse> &found);

// Whether the code at `address` is a call of, or a jump to, a function such as memcpy.
using CallsCopier = std::function<bool(uint64_t address)>;

// For a use that ends at `offset` in `code`, which lies at `address`: whether that instruction or
// one of the next few reads the memory, or passes it as the source to a copier.
bool leads_to_read(std::string_view code, uint64_t address, size_t offset,
		   const CallsCopier &calls_copier);

} // namespace nee::arch

#endif
