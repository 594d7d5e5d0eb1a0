/* SPDX-License-Identifier: GPL-2.0 */
/* Shapes for exits.cpp that a compiler cannot be made to emit. Each is long f(long). */

.macro function name
	.globl	\name
	.type	\name, @function
\name:
.endm

.macro end name
	.size	\name, . - \name
.endm

	.text
function elsewhere
	lea	1(%rdi), %rax
	ret
end elsewhere

function shape_one_instruction
	ret
end shape_one_instruction

function shape_conditional_tail_call
	cmp	$40, %rdi
	jl	elsewhere
	test	$1, %dil
	jnz	elsewhere
	mov	%rdi, %rax
	ret
end shape_conditional_tail_call

/* The result would show a breakpoint in the data. */
function shape_data_between_code
	mov	1f(%rip), %eax
	test	$1, %dil
	jz	2f
	ret
1:	.byte	0xc3, 0xc3, 0x90, 0xc3
2:	add	%rdi, %rax
	ret
end shape_data_between_code

function shape_loop_to_entry
	shr	%rdi
	jnz	shape_loop_to_entry
	xor	%eax, %eax
	ret
end shape_loop_to_entry

/* One jump either stays or leaves. */
function shape_jump_in_or_out
	lea	elsewhere(%rip), %rax
	lea	1f(%rip), %rdx
	test	$1, %dil
	jz	1f
	test	$2, %dil
	cmovz	%rdx, %rax
	jmp	*%rax
1:	mov	%rdi, %rax
	ret
end shape_jump_in_or_out

/* Odd numbers return from a place that only arithmetic reaches. */
function hidden_exit
	mov	%rdi, %rax
	test	$1, %dil
	jnz	1f
	ret
1:	lea	2f - 77(%rip), %rdx
	xor	%ecx, %ecx
	lea	77(%rdx, %rcx, 2), %rdx
	jmp	*%rdx
2:	ret
end hidden_exit

function endless
	pause
	jmp	endless
end endless

	.section .note.GNU-stack, "", @progbits
