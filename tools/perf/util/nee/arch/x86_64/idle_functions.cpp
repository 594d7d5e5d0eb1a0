// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/idle_functions.hpp"

#include <cstdint>

namespace nee::arch {

// As branch_setup_xol_ops() and push_setup_xol_ops() in arch/x86/kernel/uprobes.c.
bool uprobes_emulate(std::string_view code)
{
	constexpr uint8_t REX_B = 0x41, PUSH = 0x50, SHORT_JCC = 0x70, NEAR_JCC = 0x80,
			  ESCAPE = 0x0f, NOP = 0x90, CALL = 0xe8, JMP = 0xe9, SHORT_JMP = 0xeb;
	const uint8_t first = code.empty() ? 0 : code[0], second = code.size() < 2 ? 0 : code[1];
	return ((first == REX_B ? second : first) & ~7) == PUSH || (first & ~15) == SHORT_JCC ||
	       (first == ESCAPE && (second & ~15) == NEAR_JCC) || first == NOP || first == CALL ||
	       first == JMP || first == SHORT_JMP;
}

__attribute__((naked)) void idle_emulated()
{
	asm("push %rbx; pop %rbx; ret");
}

__attribute__((naked)) void idle_stepped()
{
	asm("mov %rdi, %rax; ret");
}

} // namespace nee::arch
