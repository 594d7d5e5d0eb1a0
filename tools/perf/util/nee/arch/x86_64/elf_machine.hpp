/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_ELF_MACHINE_HPP
#define PERF_NEE_ARCH_X86_64_ELF_MACHINE_HPP

#include <cstdint>
#include <elf.h>

namespace nee::arch {

constexpr uint16_t ELF_MACHINE = EM_X86_64;
constexpr const char *ELF_MACHINE_NAME = "x86-64";
// No linked address is higher, even with five levels of page tables.
constexpr uint64_t MAX_LINKED_ADDRESS = 1ULL << 57;
// The relocation that writes its addend, plus the load bias.
constexpr uint32_t RELATIVE_RELOCATION = R_X86_64_RELATIVE;

// The bytes that an absolute relocation writes; zero for the other kinds.
constexpr uint64_t absolute_relocation_size(uint32_t type)
{
	switch (type) {
	case R_X86_64_64:
	case R_X86_64_RELATIVE:
	case R_X86_64_IRELATIVE:
		return 8;
	case R_X86_64_32:
	case R_X86_64_32S:
		return 4;
	default:
		return 0;
	}
}

} // namespace nee::arch

#endif
