/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Functions for selftests/unit/windows_test.cpp, which are never run. Most start with the same
 * instructions, and differ in what reaches the third of them, at +3. A jump at the entry of
 * `plain` covers that byte, and at no other's may it.
 */
#include <sys/sdt.h>

	.macro begin name
	.text
	.p2align 4, 0xf4
	.fill 256, 1, 0xf4	/* no padding, so that no relay is in reach */
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.macro body name
	push %rbx
	.cfi_def_cfa_offset 16
	mov %edi, %ebx
.L\name:
	add %esi, %ebx
	add %edx, %ebx
	mov %ebx, %eax
	.endm

	.macro leave_body
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	.endm

	.macro simple name
	begin \name
	body \name
	leave_body
	end \name
	.endm

	simple plain

	begin long_prologue
	.irp saved, r15, r14, r13, r12, rbp, rbx
	push %\saved
	.endr
	sub $0x108, %rsp
	ud2
	end long_prologue

	begin loop
	body loop
	jnz .Lloop
	leave_body
	end loop

	simple from_afar
	begin far_jumper
	jnz .Lfrom_afar
	ret
	end far_jumper

	simple from_neighbour
	.type neighbour, @function
neighbour:
	jmp .Lfrom_neighbour
	.size neighbour, . - neighbour

	simple from_unknown_code
	jmp .Lfrom_unknown_code

	begin other_symbol
	push %rbx
	mov %edi, %ebx
second_entry:
	add %esi, %ebx
	add %edx, %ebx
	leave_body
	end other_symbol

	simple address_taken
	begin taker
	lea .Laddress_taken(%rip), %rax
	ret
	end taker

	simple pointed_to
	.data
	.p2align 3
	.quad .Lpointed_to

	begin in_table
	body in_table
	lea .Ltable(%rip), %rdx
	movslq (%rdx,%rax,4), %rax
	add %rdx, %rax
	jmp *%rax
1:	leave_body
	end in_table
	.section .rodata
	.p2align 2
.Ltable:
	.long 1b - .Ltable, .Lin_table - .Ltable

	/* Only the first label shows. The others are distances from it. */
	begin computed_goto
	body computed_goto
	lea 1f(%rip), %rdx
	add %rdx, %rax
	jmp *%rax
1:	leave_body
	end computed_goto

	begin unexplained_jump
	body unexplained_jump
	jmp *(%r14,%rax,8)
	end unexplained_jump

	begin landing_pad
	.cfi_lsda 0x1b, .Lcall_sites
	body landing_pad
	leave_body
	end landing_pad
	.section .gcc_except_table, "a"
.Lcall_sites:
	.byte 0xff, 0xff, 1, 4
	.uleb128 7, 2, 3, 0

	begin restartable
	body restartable
.Lcommitted:
	leave_body
	.long 0x53053053
.Laborted:
	ret
	end restartable
	.section __rseq_cs, "aw"
	.p2align 5
	.quad 0, .Lrestartable - 2, .Lcommitted - .Lrestartable + 2, .Laborted

	begin return_address
	push %rbx
	call *%rdi
	add %esi, %ebx
	add %edx, %ebx
	leave_body
	end return_address

	begin system_call
	push %rbx
	syscall
	add %esi, %ebx
	add %edx, %ebx
	leave_body
	end system_call

	begin data_inside
	body data_inside
	leave_body
	.byte 0x06, 0x07
	end data_inside

	simple Builtins_copied

	simple internal
	.hidden internal

#ifdef FIXED
	begin constant_label
	body constant_label
	mov $.Lconstant_label, %eax
	leave_body
	end constant_label
#endif
#ifdef TEXTREL
	.text
	.quad plain
#endif

	begin skips_lock
	je 1f
	lock
1:	cmpxchg %ecx, (%rsp)
	ret
	end skips_lock

	begin tail_call
	body tail_call
	pop %rbx
	.cfi_def_cfa_offset 8
	jmp *%rsi
	end tail_call

	begin marked_entry
	endbr64
	body marked_entry
	leave_body
	end marked_entry

	begin large_frame
	sub $0x108, %rsp
	mov $1, %eax
	add $0x108, %rsp
	ret
	end large_frame

	begin sets_argument
	mov %rsi, %rdi
	mov $1, %eax
	ret
	end sets_argument

	begin loads
	mov 8(%rdi), %rax
	add 8(%rsi), %rax
	ret
	end loads

	begin stores
	mov %eax, (%rdi)
	mov $1, %eax
	ret
	end stores

	begin pops
	pop %rdi
	mov $1, %eax
	ret
	end pops

	begin thunk
	jmp .Lplain - 3
	end thunk

	begin usdt_first
	STAP_PROBE(hazards, first)
	.nops 10
	mov $1, %eax
	ret
	end usdt_first

	begin usdt_last
	mov %rsi, %rdi
	mov $1, %eax
	STAP_PROBE(hazards, last)
1:	jnz 1b
	ret
	end usdt_last

	begin only_calls
	call .Lcallee
.Lcallee:
	ret
	end only_calls

	begin tiny
	xor %eax, %eax
	inc %eax
	ret
	end tiny

	begin padded
	ret
	end padded
	.nops 7

	/* Its padding is run, on the way to the next function. */
	begin runs_on
	test %edi, %edi
1:	jnz 1b
	end runs_on
	.nops 12

	begin needs_relay
	test %edi, %edi
1:	jnz 1b
	ret
	end needs_relay
	.nops 11

	.p2align 12, 0xf4
	.fill 4096 - 3, 1, 0xf4
	.globl at_page_end
	.type at_page_end, @function
at_page_end:
	mov $1, %eax
	ret
	.size at_page_end, . - at_page_end

	.section .note.GNU-stack, "", @progbits
