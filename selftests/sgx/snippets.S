/* SPDX-License-Identifier: GPL-2.0 */
/* One instruction each, run with known registers. See subject.h. */

#include "subject.h"

.macro snippet instruction:vararg
	.text
1:	call	mark_registers
2:	\instruction
3:	jmp	sum_registers
	.data
	.quad	1b, 2b, 3b
.endm

	.data
zero:	.quad	0
	.globl	snippets
snippets:
	snippet	nop
	snippet	int3
	snippet	ud2
	snippet	syscall
	snippet	int $0x80
	snippet	.byte 0xcd, 3
	snippet	int $4
	snippet	inb $0x80, %al
	snippet	divq zero(%rip)
	snippet	enclu
	snippet	vpcmpeqd %ymm1, %ymm1, %ymm1
	snippet	jmp 2b

	.text
mark_registers:
	pop	%rax
	.irp	reg, rbx, rbp, r12, r13, r14, r15
	push	%\reg
	.endr
	push	%rax
	movabs	$MARK(XMM_MARK), %rax
	movq	%rax, %xmm0
	.set	n, 0
	.irp	reg, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	.ifnc	\reg, rsp
	movabs	$MARK(n), %\reg
	.endif
	.set	n, n + 1
	.endr
	stc
	ret

sum_registers:
	adc	$0, %rax
	.irp	reg, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	add	%\reg, %rax
	.endr
	movq	%xmm0, %rcx
	add	%rcx, %rax
	.irp	reg, r15, r14, r13, r12, rbp, rbx
	pop	%\reg
	.endr
	ret

	.section .note.GNU-stack, "", @progbits
