/* SPDX-License-Identifier: GPL-2.0 */
/* The four functions that a compiler calls even in freestanding code. */

.macro function name
	.weak	\name
	.type	\name, @function
\name:
	.cfi_startproc
.endm

.macro end name
	ret
	.cfi_endproc
	.size	\name, . - \name
.endm

	.text

function memset
	mov	%rdi, %r8
	mov	%esi, %eax
	mov	%rdx, %rcx
	rep stosb
	mov	%r8, %rax
end memset

function memcpy
	mov	%rdi, %rax
	mov	%rdx, %rcx
	rep movsb
end memcpy

function memmove
	cmp	%rsi, %rdi
	jbe	memcpy
	mov	%rdi, %rax
	mov	%rdx, %rcx
	lea	-1(%rdi, %rdx), %rdi
	lea	-1(%rsi, %rdx), %rsi
	std
	rep movsb
	cld
end memmove

function memcmp
	mov	%rdx, %rcx
	xor	%eax, %eax
	repe cmpsb
	seta	%al
	sbb	$0, %eax
end memcmp

	.section .note.GNU-stack, "", @progbits
