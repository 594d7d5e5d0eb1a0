/* SPDX-License-Identifier: GPL-2.0 */
/* one_of_00000 to one_of_99999, each 16 bytes after the last. */

.macro function name
	.type \name, @function
	.balign 16
\name:
	.cfi_startproc
	lea 1(%rdi), %rax
	xor %rsi, %rax
	add %rdi, %rax
	ret
	.cfi_endproc
	.size \name, . - \name
.endm

.macro functions prefix, digits
	.if \digits
	.irpc digit, 0123456789
	functions \prefix\digit, (\digits - 1)
	.endr
	.else
	function \prefix
	.endif
.endm

	.text
	functions one_of_, 5

	.section .data.rel.ro, "aw"
	.globl first_function
first_function:
	.quad one_of_00000

	.section .note.GNU-stack, "", @progbits
