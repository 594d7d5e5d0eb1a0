/* SPDX-License-Identifier: GPL-2.0 */
/* The ways into and out of the enclave. An unwinder stops at enclave_entry. */

#include "protocol.h"

#define EEXIT		4
#define GPRSGX_SIZE	184
#define GPRSGX_RSP	32
#define RED_ZONE	128

/* At the top of an ecall's stack; THREAD_ECALL points to the innermost. */
#define ECALL_HOST_RSP	0
#define ECALL_HOST_RBP	8
#define ECALL_HOST_RIP	16
#define ECALL_OUTER	24

.macro save reg
	push	\reg
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \reg, 0
.endm

.macro restore reg
	pop	\reg
	.cfi_adjust_cfa_offset -8
	.cfi_restore \reg
.endm

	.text

/* EENTER leaves CSSA in RAX, the TCS in RBX and the way back in RCX. */
	.globl	enclave_entry
	.type	enclave_entry, @function
enclave_entry:
	.cfi_startproc
	.cfi_undefined %rip
	cld
	cmp	$ENCLAVE_RETURN, %rdi
	je	.Lreturn_from_ocall

	test	%rax, %rax
	jz	.Lno_exception
	imul	%gs:THREAD_SSA_FRAME_SIZE, %rax
	lea	ENCLAVE_PAGE - GPRSGX_SIZE(%rbx, %rax), %rdx
	mov	GPRSGX_RSP(%rdx), %rax
	sub	$RED_ZONE, %rax
	jmp	.Lcall

.Lno_exception:
	xor	%edx, %edx
	mov	%gs:THREAD_OCALL, %rax
	test	%rax, %rax
	jnz	.Lcall
	lea	-ENCLAVE_PAGE(%rbx), %rax

.Lcall:
	and	$-16, %rax
	xchg	%rax, %rsp
	pushq	%gs:THREAD_ECALL
	push	%rcx
	push	%rbp
	push	%rax
	mov	%rsp, %gs:THREAD_ECALL
	xor	%ebp, %ebp
	call	enclave_main

	mov	%rax, %rsi
	mov	$ENCLAVE_RETURN, %rdi
	mov	ECALL_OUTER(%rsp), %rax
	mov	%rax, %gs:THREAD_ECALL
	mov	%rsp, %rax

.Lleave:
	mov	ECALL_HOST_RIP(%rax), %rbx
	mov	ECALL_HOST_RBP(%rax), %rbp
	mov	ECALL_HOST_RSP(%rax), %rsp
	mov	$EEXIT, %eax
	enclu

.Lreturn_from_ocall:
	mov	%gs:THREAD_ECALL, %rax
	mov	%rsp, ECALL_HOST_RSP(%rax)
	mov	%rbp, ECALL_HOST_RBP(%rax)
	mov	%rcx, ECALL_HOST_RIP(%rax)
	mov	%gs:THREAD_OCALL, %rsp
	jmp	.Locall_done
	.cfi_endproc
	.size	enclave_entry, . - enclave_entry

	.globl	enclave_ocall
	.type	enclave_ocall, @function
enclave_ocall:
	.cfi_startproc
	save	%rbx
	save	%rbp
	save	%r12
	save	%r13
	save	%r14
	save	%r15
	pushq	%gs:THREAD_OCALL
	.cfi_adjust_cfa_offset 8
	mov	%rsp, %gs:THREAD_OCALL
	mov	%gs:THREAD_ECALL, %rax
	jmp	.Lleave

.Locall_done:
	popq	%gs:THREAD_OCALL
	.cfi_adjust_cfa_offset -8
	restore	%r15
	restore	%r14
	restore	%r13
	restore	%r12
	restore	%rbp
	restore	%rbx
	mov	%rsi, %rax
	ret
	.cfi_endproc
	.size	enclave_ocall, . - enclave_ocall

	.section .note.GNU-stack, "", @progbits
