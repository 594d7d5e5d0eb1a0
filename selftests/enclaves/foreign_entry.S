/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The entry point behind foreign.h. With SIDE_EXIT, ocalls leave to the address that the ecall
 * had in RDX, as Gramine's do. No ecall may come during an ocall.
 */

#include "runtime/protocol.h"

#define EEXIT		4
#define GPRSGX_SIZE	184

/* More words of the thread page. */
#define HOST_RSP	24
#define HOST_RBP	32
#define EXIT_TARGET	40

	.text
	.globl	enclave_entry
	.type	enclave_entry, @function
enclave_entry:
	.cfi_startproc
	.cfi_undefined %rip
	cld
	test	%rax, %rax
	jnz	.Lexception
	mov	%rsp, %gs:HOST_RSP
	mov	%rbp, %gs:HOST_RBP
#ifndef SIDE_EXIT
	mov	%rcx, %gs:EXIT_TARGET
#endif
	xchg	%rax, %gs:THREAD_OCALL
	test	%rax, %rax
	jnz	.Locall_done
#ifdef SIDE_EXIT
	mov	%rdx, %gs:EXIT_TARGET
#endif
	lea	-ENCLAVE_PAGE(%rbx), %rsp
	xor	%ebp, %ebp
	call	foreign_ecall
	mov	%rax, %rdi
.Lleave:
	mov	%gs:EXIT_TARGET, %rbx
	mov	%gs:HOST_RBP, %rbp
	mov	%gs:HOST_RSP, %rsp
	mov	$EEXIT, %eax
	enclu

	/* The first stage of a handler has the far end of the stack. */
.Lexception:
	mov	%rcx, %r12
	mov	%rsp, %r13
	lea	-14 * ENCLAVE_PAGE(%rbx), %rsp
	lea	2 * ENCLAVE_PAGE - GPRSGX_SIZE(%rbx), %rdi
	call	foreign_exception
	mov	%r12, %rbx
	mov	%r13, %rsp
	mov	$-1, %rdi
	mov	$EEXIT, %eax
	enclu
	.cfi_endproc
	.size	enclave_entry, . - enclave_entry

	.globl	foreign_ocall
	.type	foreign_ocall, @function
foreign_ocall:
	.cfi_startproc
	.irp	reg, rbx, rbp, r12, r13, r14, r15
	push	%\reg
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \reg, 0
	.endr
	mov	%rsp, %gs:THREAD_OCALL
	jmp	.Lleave
.Locall_done:
	mov	%rax, %rsp
	.irp	reg, r15, r14, r13, r12, rbp, rbx
	pop	%\reg
	.cfi_adjust_cfa_offset -8
	.endr
	mov	%rdi, %rax
	ret
	.cfi_endproc
	.size	foreign_ocall, . - foreign_ocall

	.section .note.GNU-stack, "", @progbits
