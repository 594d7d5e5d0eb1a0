/* SPDX-License-Identifier: GPL-2.0 */
/* Functions that go back to their first instruction. Each takes the number of rounds. */
#define FUNCTION(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

	.text
FUNCTION(by_branch)
	dec	%rdi
	jg	by_branch
	ret
END(by_branch)

FUNCTION(by_jumps)
	dec	%rdi
	jle	1f
	test	$1, %dil
	jz	by_jumps
	.fill	150, 1, 0x90
	jmp	by_jumps
1:	ret
END(by_jumps)

FUNCTION(by_table)
	xor	%eax, %eax
	dec	%rdi
	setle	%al
	cmp	$1, %eax
	ja	.Ldone
	lea	.Ltable(%rip), %rdx
	movslq	(%rdx,%rax,4), %rax
	add	%rdx, %rax
	jmp	*%rax
.Ldone:	ret
END(by_table)

FUNCTION(by_cold_part)
	dec	%rdi
	jg	by_cold_part.cold
	ret
END(by_cold_part)

	.section .text.unlikely, "ax"
FUNCTION(by_cold_part.cold)
	jmp	by_cold_part
END(by_cold_part.cold)

	.section .rodata
	.align	4
.Ltable:
	.long	by_table - .Ltable, .Ldone - .Ltable

	.section .note.GNU-stack, "", @progbits
