/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Functions that differ in their first instruction, which is where other tools put uprobes. Each
 * takes a pointer to the process's id and returns that id, if it returns anything.
 */
#include <sys/syscall.h>

	.set GETPID, SYS_getpid

	.macro function name, first, rest:vararg
	.text
	.p2align 5, 0xcc
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
	\first
	.irp instruction, \rest
	\instruction
	.endr
	.cfi_endproc
	.size \name, . - \name
	.p2align 5, 0xcc
	.endm

	function entry_loads, "mov (%rdi), %eax", "cltq", "ret"
	function entry_stores, "movb $0, 8(%rdi)", "mov (%rdi), %rax", "ret"
	function entry_clobbers, "mov (%rdi), %rdi", "mov %rdi, %rax", "ret"
	function entry_converts, "cvtsi2sdq (%rdi), %xmm0", "cvttsd2si %xmm0, %rax", "ret"
	function entry_jumps, "{disp32} jmp entry_loads"
	function entry_hops, "jmp .Lhop"
	function entry_hopped_to, ".Lhop: mov (%rdi), %rax", "ret"
	function entry_asks_kernel, "mov $GETPID, %eax", "syscall", "ret"
	function entry_returns, "ret"
	function framed, "push %rbp", "mov %rsp, %rbp", "mov (%rdi), %rax", "pop %rbp", "ret"

	.section .note.GNU-stack, "", @progbits
