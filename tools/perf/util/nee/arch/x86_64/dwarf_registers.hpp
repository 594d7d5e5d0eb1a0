/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_DWARF_REGISTERS_HPP
#define PERF_NEE_ARCH_X86_64_DWARF_REGISTERS_HPP

#include "nee/arch/x86_64/registers.hpp"
#include "nee/expr/operand.hpp"

namespace nee::arch {

constexpr unsigned DWARF_FRAME_POINTER = 6, DWARF_STACK_POINTER = 7;

// Reads the register that DWARF gives this number. Empty if a probe cannot read it.
inline Expression dwarf_register_value(uint64_t dwarf)
{
	if (dwarf - DWARF_FIRST_VECTOR < VECTOR_REGISTER_COUNT)
		return {{LWFP_OP_VECTOR, 0, dwarf - DWARF_FIRST_VECTOR}};
	const Register *general = register_by_dwarf(dwarf);
	if (!general || general->number == INSTRUCTION_POINTER)
		return {};
	return {{LWFP_OP_REG, 0, general->number}};
}

// rbx, rbp and r12 to r15, in the System V convention.
constexpr bool is_callee_saved(uint64_t dwarf)
{
	return dwarf == 3 || dwarf == DWARF_FRAME_POINTER || (dwarf >= 12 && dwarf <= 15);
}

} // namespace nee::arch

#endif
