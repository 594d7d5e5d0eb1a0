/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_RELOCATIONS_HPP
#define PERF_NEE_ARCH_X86_64_RELOCATIONS_HPP

#include <cstdint>
#include <elf.h>

namespace nee::arch {

// The dynamic relocations that fill a slot with an address.
constexpr uint32_t RELOCATION_RELATIVE = R_X86_64_RELATIVE;  // the addend, once loaded
constexpr uint32_t RELOCATION_RESOLVED = R_X86_64_IRELATIVE; // what the addend returns
constexpr uint32_t RELOCATION_PLT_SLOT = R_X86_64_JUMP_SLOT; // a symbol, maybe lazily
constexpr uint32_t RELOCATION_GOT_SLOT = R_X86_64_GLOB_DAT;  // a symbol

} // namespace nee::arch

#endif
