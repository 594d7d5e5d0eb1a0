/* SPDX-License-Identifier: GPL-2.0 */

#define EENTER	2

	.text
	.globl	own_enter
	.type	own_enter, @function
own_enter:
	.cfi_startproc
	.irp	reg, rbx, rbp, r12, r13, r14, r15
	push	%\reg
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \reg, 0
	.endr
	mov	%rdx, %rbx
	lea	.Lexit_pointer(%rip), %rcx
	mov	$EENTER, %eax
	enclu
	mov	%rsi, %rax
	.cfi_remember_state
	.irp	reg, r15, r14, r13, r12, rbp, rbx
	pop	%\reg
	.cfi_adjust_cfa_offset -8
	.endr
	ret
	.cfi_restore_state
.Lexit_pointer:
	enclu
	.cfi_endproc
	.size	own_enter, . - own_enter

	.section .note.GNU-stack, "", @progbits
