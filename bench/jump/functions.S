/* SPDX-License-Identifier: GPL-2.0 */
/* The functions that are probed, and the least that a probe on them could do. */

#define RING_BYTES (1 << 20)

.macro function name
	.globl \name
	.type \name, @function
	.balign 64
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

/* A small function of two arguments, in the two parts that a jump at its entry would make. */
.macro head
	lea (%rdi, %rsi), %rax
	xor %rsi, %rax
.endm

.macro rest
	lea 7(%rax, %rax, 2), %rax
	sub %rdi, %rax
	ret
.endm

.macro read_clock
	rdtsc
	shl $32, %rdx
	or %rdx, %rax
.endm

	.text
function work
	head
	rest
end work

/* The best case of a uprobe that traps. */
function on_nop
	nop
	head
	rest
end on_nop

/* Linux 7.3 optimizes a uprobe on this nop into a system call. */
function on_long_nop
	.byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0
	head
	rest
end on_long_nop

/* The hand-written stubs keep no flags, know of no threads, and never find their ring full. */
function counted_by_hand
	jmp 1f
2:	rest
	.balign 64
1:	lock incq counter(%rip)
	head
	jmp 2b
end counted_by_hand

function traced_by_hand
	jmp 1f
2:	rest
	.balign 64
1:	mov $32, %ecx
	lock xadd %ecx, counter(%rip)
	and $(RING_BYTES - 1), %ecx
	lea ring(%rip), %r8
	read_clock
	mov %rax, (%r8, %rcx)
	movq $1, 8(%r8, %rcx)
	mov %rdi, 16(%r8, %rcx)
	mov %rsi, 24(%r8, %rcx)
	head
	jmp 2b
end traced_by_hand

function timed_by_hand
	jmp 1f
2:	jmp 3f
	.balign 64
1:	read_clock
	mov %rax, counter(%rip)
	head
	jmp 2b
3:	mov %rax, %rcx
	read_clock
	sub counter(%rip), %rax
	bsr %rax, %rax
	lea ring(%rip), %r8
	lock incq (%r8, %rax, 8)
	mov %rcx, %rax
	rest
end timed_by_hand

/*
 * So many multiplications, each of which waits for the last. Only one copy is probed. The loop has
 * a cache line to itself, since a debug register slows the code in its own.
 */
.macro chain name
function \name
	mov %rsi, %rax
	lea 1(%rdi), %rcx
	.balign 64
1:	imul %rax, %rax
	dec %rcx
	jnz 1b
	.balign 64
	lea 1(%rax, %rdi), %rax
	ret
end \name
.endm

/* Calls the other ten times, each of which waits for the last. */
.macro caller name, callee
function \name
	sub $8, %rsp
	.cfi_adjust_cfa_offset 8
	.rept 10
	call \callee
	mov %rax, %rsi
	.endr
	add $8, %rsp
	.cfi_adjust_cfa_offset -8
	ret
end \name
.endm

caller outer, known
caller outer_twin, known_twin
	.balign 4096
chain known
	.balign 4096
chain known_twin

	.bss
	.balign 64
counter:
	.skip 64
ring:
	.skip RING_BYTES

	.section .note.GNU-stack, "", @progbits
