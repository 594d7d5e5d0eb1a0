/* SPDX-License-Identifier: GPL-2.0 */
/* Part of shapes.c. The operands are assembly, in which every blank counts. */

/* What no compiler at hand can be talked into. */
static APART void by_hand(void)
{
	__asm__ volatile(STAP_PROBE_ASM(shape, high_bytes, 1@%%ah -1@%%bh 1@%%ch -1@%%dh 2@%%rax)
			 : : "a"(0x11223344), "b"(0x80ff), "c"(0xfe01), "d"(0x7f80));
	puts("high_bytes 51 -128 254 127 13124");

	__asm__ volatile(STAP_PROBE_ASM(shape, sums, -4@global+8(%%rip) -4@8+global(%%rip)
					-4@16+table-4(%%rip) %%rax) : : "a"(9L));
	puts("sums -7 -7 -13 9");

	__asm__ volatile(STAP_PROBE_ASM(shape, unreadable, 8@(%%rax) 8@%%rax 4@absent(%%rip)
					8@%%mm0 -4@$-3) : : "a"(16L));
	puts("unreadable null 16 null null -3");
}
