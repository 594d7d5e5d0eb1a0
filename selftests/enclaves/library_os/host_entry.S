/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The host's own ENCLU, with what makes Gramine's hard to follow. Ocalls come out at an address
 * that is passed in RDX. The exit pointer follows a return, does some work, and falls into an
 * ERESUME after which another function starts.
 */

#define EENTER	2

	.text
	.globl	enter_enclave
	.type	enter_enclave, @function
enter_enclave:
	.cfi_startproc
	lea	.Locall(%rip), %rdx
	push	%rbx
	.cfi_adjust_cfa_offset 8
.Lenter:
	incq	entries(%rip)
	mov	tcs(%rip), %rbx
	lea	exit_pointer(%rip), %rcx
	mov	$EENTER, %rax
	enclu
	pop	%rbx
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc

	.type	exit_pointer, @function
exit_pointer:
	.cfi_startproc
	.cfi_undefined %rip
	lock incq async_exits(%rip)
	.cfi_endproc
	.type	resume, @function
resume:
	enclu

	.globl	count_exit
	.type	count_exit, @function
count_exit:
	incq	exits(%rip)
	ret

.Locall:
	.cfi_startproc
	.cfi_def_cfa_offset 16
	call	count_exit
	lea	ocall_table(%rip), %rax
	mov	(%rax, %rdi, 8), %rax
	mov	%rsi, %rdi
	call	*%rax
	mov	%rax, %rdi
	/* Gramine's system calls leave this here, close to the address that a signal would pass. */
	lea	exit_pointer(%rip), %rdx
	jmp	.Lenter
	.cfi_endproc

	.section .note.GNU-stack, "", @progbits
