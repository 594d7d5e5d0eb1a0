/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the stubs of jump probes have in common. This is data to the tool, which copies it to
 * the start of each region of stubs in the target.
 *
 * A routine may change %rax, %rcx, %rdx, %rsi, %rdi and the flags. Those that time a call may
 * also change %rbx and %r8. None waits, or takes an address from memory that is shared with
 * another process.
 */
#include "stub_layout.h"

/* perf builds with a short list of system calls that hides the C library's. */
#define SYS_GETPID		39
#define SYS_GETTID		186
#define SYS_PROCESS_VM_READV	310

/* A slot stands for 16 bytes of stack, so an offset in the table is twice one of these. */
#define PLACE_BITS	(SLOT_INDEX_BITS + 4)
#define PLACE_MASK	((1 << PLACE_BITS) - 16)
#define PLACE_PAGE_SHIFT 11

#define ROUTINE(name) .globl nee_stub_##name; .balign 16; nee_stub_##name: .L##name

	.section .rodata
	.balign 64
ROUTINE(start):
	.fill 16, 1, 0
.Lgolden_ratio:
	.quad 0x9e3779b97f4a7c15

/*
 * The ids of the calling thread. They come from memory once the C library's idea of the thread
 * has been seen to agree with the kernel's, which in a child of vfork it does not.
 *
 * In: %rdi scratch, %rsi shared bytes. Out: %eax the process and %edx the thread, or zero.
 */
ROUTINE(identify):
	mov	SCRATCH_PID(%rdi), %eax
	mov	.Lstart + STUB_TID_OFFSET(%rip), %edx
	test	%edx, %edx
	jz	2f
	/* A thread may have no control block, or a shorter one that another library made. */
	rdfsbase %rcx
	jrcxz	1f
	and	$4095, %ecx
	add	%edx, %ecx
	cmp	$4092, %ecx
	ja	1f
	mov	%fs:(%rdx), %edx
	test	%edx, %edx
	jz	2f
	test	%eax, %eax
	jz	2f
	ret
1:	xor	%edx, %edx
2:	cmpb	$0, STUB_NO_SYSTEM_CALLS(%rsi)
	jne	5f
	push	%r11
	mov	%eax, %esi
	mov	$SYS_GETTID, %eax
	syscall
	xchg	%eax, %esi
	test	%eax, %eax
	jnz	4f
	mov	$SYS_GETPID, %eax
	syscall
	test	%edx, %edx
	jz	3f
	cmp	%edx, %esi
	jne	4f
3:	mov	%eax, SCRATCH_PID(%rdi)
4:	mov	%esi, %edx
	pop	%r11
5:	ret

/*
 * Copies memory that may not be there. Only the kernel can do that without a fault.
 *
 * In: %rdi scratch, %rsi shared bytes, %rax from, %rcx to, %rdx length. Out: %rax bytes copied.
 */
ROUTINE(copy):
	push	%r8
	push	%r9
	push	%r10
	push	%r11
	push	%rdx
	push	%rax
	push	%rdx
	push	%rcx
	cmpb	$0, STUB_NO_SYSTEM_CALLS(%rsi)
	jne	1f
	call	.Lidentify
	mov	%edx, %edi
	mov	%rsp, %rsi
	mov	$1, %edx
	lea	16(%rsp), %r10
	mov	$1, %r8d
	xor	%r9d, %r9d
	mov	$SYS_PROCESS_VM_READV, %eax
	syscall
	test	%rax, %rax
	jns	2f
1:	xor	%eax, %eax
2:	add	$32, %rsp
	pop	%r11
	pop	%r10
	pop	%r9
	pop	%r8
	ret

/*
 * In: %rdi scratch, %rsi shared bytes, %rax an address, %edx a size of at most 8.
 * Out: the carry flag if it cannot be read; or else the value in the low bytes of %rax.
 */
ROUTINE(load):
	/* The page that holds the top of the stack is certainly there. */
	mov	%rax, %rcx
	xor	%rsp, %rcx
	shr	$12, %rcx
	jnz	1f
	mov	%eax, %ecx
	and	$4095, %ecx
	cmp	$4088, %ecx
	ja	1f
	mov	(%rax), %rax
	clc
	ret
1:	push	%rdx
	push	$0
	mov	%rsp, %rcx
	call	.Lcopy
	cmp	8(%rsp), %rax
	pop	%rax
	pop	%rdx
	ret

/*
 * Follows frame pointers in copies of the stack, so that a bad one cannot fault.
 *
 * In: %rdi scratch, %rsi shared bytes, %rax a frame, %rcx where to put return addresses and
 * %edx how many at most, %r8 WALK_BYTES to work in. Out: %rax how many there are.
 */
ROUTINE(walk):
	push	%r9			/* the frame */
	push	%r10			/* where the copy is from */
	push	%r11			/* how many have been found */
	push	%rdi
	push	%rsi
	push	%rcx
	push	%rdx
	push	$0			/* the copy's size */
	mov	%rax, %r9
	mov	%rax, %r10
	xor	%r11d, %r11d
1:	mov	%r9, %rax
	sub	%r10, %rax
	jb	2f
	lea	16(%rax), %rcx
	cmp	$WALK_BYTES, %rax
	jae	2f
	cmp	(%rsp), %rcx
	jbe	3f
	/* As the kernel does, it ends at a frame that cannot be read. */
2:	mov	32(%rsp), %rdi
	mov	24(%rsp), %rsi
	mov	%r9, %r10
	mov	%r9, %rax
	mov	%r8, %rcx
	mov	$WALK_BYTES, %edx
	test	%rax, %rax
	jz	4f
	call	.Lcopy
	mov	%rax, (%rsp)
	cmp	$16, %rax
	jb	4f
	xor	%eax, %eax
3:	mov	(%r8,%rax), %r9
	mov	8(%r8,%rax), %rax
	mov	16(%rsp), %rcx
	mov	%rax, (%rcx,%r11,8)
	inc	%r11d
	cmp	8(%rsp), %r11d
	jb	1b
4:	mov	%r11d, %eax
	add	$40, %rsp
	pop	%r11
	pop	%r10
	pop	%r9
	ret

/* The first part of the routine below. It changes %rsi. */
.macro	reserve_cells full
	mov	RING_HEAD(%r8), %rax
9:	lea	(%rax,%rcx), %rsi
	sub	RING_TAIL(%r8), %rsi
	cmp	%rdx, %rsi
	jg	\full
	lea	(%rax,%rcx), %rsi
	lock cmpxchg %rsi, RING_HEAD(%r8)
	jne	9b
	dec	%edx
	and	%eax, %edx
	shl	$CELL_SHIFT, %rdx
	lea	RING_CELLS(%r8,%rdx), %r8
	inc	%rax
	not	%rax
	mov	%rax, HIT_TAG(%r8)
.endm

/*
 * Reserves cells in a ring and fills in who and when. The caller adds the rest, and then
 * complements the tag.
 *
 * In: %rdi scratch, %rsi shared bytes, %r8 the shard, %ecx the cells wanted, %edx the cells
 * in the ring. Out: %r8 the hit, or the carry flag if there is no room.
 */
ROUTINE(begin_hit):
	push	%rsi
	reserve_cells 2f
	pop	%rsi
	call	.Lidentify
	mov	%eax, HIT_PID(%r8)
	mov	%edx, HIT_TID(%r8)
	movl	$0, HIT_FAULTS(%r8)
	clc
	ret
2:	lock incq RING_LOST(%r8)
	pop	%rsi
	stc
	ret

/*
 * A key has four places in the table. Each megabyte of stack maps to four runs of slots, so a
 * thread touches few pages, and shares no cache line with another.
 *
 * In: %rdi scratch, %rsi the key. Out: %rax its slot and %rdx the first free one, each or zero;
 * the zero flag if it was found.
 */
.Lfind:
	push	%r8
	mov	%rsi, %r8
	shr	$20, %r8
	imul	.Lgolden_ratio(%rip), %r8
	xor	%edx, %edx
	.rept 4
	rol	$PLACE_BITS, %r8
	lea	(%rsi,%r8), %eax
	and	$PLACE_MASK, %eax
	lea	SCRATCH_SLOTS(%rdi,%rax,2), %rax
	mov	SLOT_KEY(%rax), %rcx
	cmp	%rcx, %rsi
	je	1f
	or	%rdx, %rcx
	cmovz	%rax, %rdx
	.endr
	xor	%eax, %eax
	test	%rsp, %rsp
1:	pop	%r8
	ret

/* After .Lfind has failed. Out: %rax the key's new slot, or the carry flag if there is none. */
1:	call	.Lfind
.Lclaim:
	test	%rdx, %rdx
	stc
	jz	2f
	xor	%eax, %eax
	lock cmpxchg %rsi, SLOT_KEY(%rdx)
	jne	1b
	mov	%rdx, %rax
2:	ret

/* In: %rdi scratch, %rsi the key. Out: the carry flag if there is no room. */
ROUTINE(mark):
	call	.Lfind
	jne	.Lclaim
	ret

/* In: %rdi scratch, %rsi the key. Out: %rax whether it was marked. */
ROUTINE(unmark):
	call	.Lfind
	jne	1f
	movq	$0, SLOT_KEY(%rax)
	mov	$1, %eax
1:	ret

/* The first of the four places of the key in %rsi into \place, and its slot into \slot. */
.macro	first_place place, low_half, slot
	mov	%rsi, \place
	shr	$20, \place
	imul	.Lgolden_ratio(%rip), \place
	shr	$64 - PLACE_BITS, \place
	add	%esi, \low_half
	and	$PLACE_MASK, \low_half
	lea	SCRATCH_SLOTS(%rdi,\place,2), \slot
.endm

/* From a strand's hash, which it changes. */
.macro	find_toll hash, toll
	shr	$64 - TOLL_INDEX_BITS, \hash
	shl	$TOLL_SHIFT, \hash
	lea	SCRATCH_TOLLS(%rdi,\hash), \toll
.endm

.macro	read_clock instruction, to
	\instruction
	shl	$32, %rdx
	lea	(%rax,%rdx), \to
.endm

/* Into %rax. */
.macro	toll_since time
	read_clock rdtsc, %rax
	sub	\time, %rax
	shl	$CALL_FLAG_BITS, %rax
.endm

/*
 * The stubs of its callees lengthen a call. So each exit adds what a timed call usually costs to
 * its strand's toll, and a call's time is less what the toll has grown by. The first touch of a
 * page of slots or buckets costs far more than that, so it is timed, and added too.
 *
 * In: %rdi scratch, %rsi the call's key, %r8 the timer, %rax the strand,
 * %edx CALL_CHOSEN or 0. It keeps %rdi, %rsi and %r8.
 */
ROUTINE(enter):
	imul	.Lgolden_ratio(%rip), %rax
	mov	%rax, %rcx
	find_toll %rcx, %rcx
	cmp	%rax, TOLL_OWNER(%rcx)
	jne	.Ltake_toll_over
.Lplace_call:
	push	%rcx			/* the toll */
	or	TOLL_TICKS(%rcx), %rdx
	first_place %rbx, %ebx, %rcx
	shr	$PLACE_PAGE_SHIFT, %ebx
	cmpb	$PAGE_TOUCHED, SCRATCH_PAGES(%rdi,%rbx)
	jne	.Lplace_slowly
.Ltry_first_place:
	xor	%eax, %eax
	lock cmpxchg %rsi, SLOT_KEY(%rcx)
	jne	.Lspill
.Lbegin_call:
	/* Any shard will do. Asking the CPU for its number would hold up all that follows. */
	mov	SLOT_LAST_SHARD(%rcx), %ebx
	and	.Lstart + STUB_SHARD_MASK(%rip), %ebx
	shl	$TIMER_SHIFT, %ebx
	mov	%r8, SLOT_TIMER(%rcx)
	mov	%rdx, SLOT_FLAGS(%rcx)
	test	$CALL_CHOSEN, %dl
	jz	1f
	/* A fault on a read maps the neighbouring pages too, and one on a write does not. */
	mov	TIMER_ENTERED(%r8,%rbx), %rax
	lock incq TIMER_ENTERED(%r8,%rbx)
1:	read_clock rdtsc, %rax
	mov	%rax, SLOT_TIME(%rcx)
.Lentered:
	pop	%rcx
	ret

	/* The toll leaps, so that a call which began with another strand's does not believe it. */
.Ltake_toll_over:
	mov	%rax, TOLL_OWNER(%rcx)
	and	$-(1 << CALL_FLAG_BITS), %rax
	add	%rax, TOLL_TICKS(%rcx)
	jmp	.Lplace_call

.Lplace_slowly:
	ja	.Lsearch_places
	push	%rdx
	read_clock rdtsc, %rax
	push	%rax
	lock orb $0, SLOT_KEY(%rcx)
	lock orb $PAGE_TOUCHED, SCRATCH_PAGES(%rdi,%rbx)
	toll_since (%rsp)
	mov	16(%rsp), %rdx
	add	%rax, TOLL_TICKS(%rdx)
	pop	%rdx
	pop	%rdx
	add	%rax, %rdx
	jmp	.Ltry_first_place

.Lspill:
	lock orb $PAGE_SPILLED, SCRATCH_PAGES(%rdi,%rbx)
.Lsearch_places:
	push	%rdx
	call	.Lfind
	je	2f
	call	.Lclaim
	jc	4f
1:	mov	%rax, %rcx
	pop	%rdx
	jmp	.Lbegin_call

	/* An earlier call had this place on the stack. */
2:	mov	SLOT_TIMER(%rax), %rcx
	testb	$CALL_LOOPING, SLOT_FLAGS(%rax)
	jnz	3f
	testb	$CALL_CHOSEN, SLOT_FLAGS(%rax)
	jz	1b
	lock incq TIMER_ABANDONED(%rcx)
	jmp	1b

	/* It goes on, perhaps in another function's code. */
3:	mov	%r8, SLOT_TIMER(%rax)
	andb	$CALL_CHOSEN, SLOT_FLAGS(%rax)
	jz	5f
	cmp	%rcx, %r8
	je	5f
	lock decq TIMER_ENTERED(%rcx)
	lock incq TIMER_ENTERED(%r8)
	jmp	5f

4:	lock incq TIMER_NO_SLOT(%r8)
5:	pop	%rdx
	jmp	.Lentered

/*
 * In: %rdi scratch, %rsi an exit's key, %r8 the timer, %bl flags.
 * Out: the zero flag, and %rax the slot, if that function has a call open there.
 */
.Lfind_call:
	push	%rsi
	push	$CALL_SEARCH_WORDS
1:	call	.Lfind
	jne	2f
	cmp	%r8, SLOT_TIMER(%rax)
	je	4f
2:	test	$CALL_BELOW | CALL_ABOVE, %bl
	jz	3f
	add	$8, %rsi
	lea	-16(%rsi), %rax
	test	$CALL_BELOW, %bl
	cmovnz	%rax, %rsi
	decl	(%rsp)
	jnz	1b
3:	test	%rsp, %rsp
4:	pop	%rsi
	pop	%rsi
	ret

/*
 * A jump to an entry. The rest of a call whose start was not seen must not pass for a whole one.
 *
 * In: %rdi scratch, %rsi the key, %r8 the timer, %rcx the strand, %ebx flags and a toll.
 */
ROUTINE(loop):
	push	%rcx
	imul	.Lgolden_ratio(%rip), %rcx
	find_toll %rcx, %rcx
	mov	%ebx, %edx
	and	$-(1 << CALL_FLAG_BITS), %edx
	add	%rdx, TOLL_TICKS(%rcx)
	call	.Lfind_call
	je	1f
	lock incq TIMER_UNMATCHED(%r8)
	mov	(%rsp), %rax
	xor	%edx, %edx
	call	.Lenter
	call	.Lfind
	jne	2f
1:	orb	$CALL_LOOPING, SLOT_FLAGS(%rax)
2:	pop	%rcx
	ret

/* Raises the word at \place to \value. */
.macro	raise value, place
	mov	\place, %rax
8:	cmp	\value, %rax
	jae	9f
	lock cmpxchg \value, \place
	jne	8b
9:
.endm

/*
 * In: %rdi scratch, %rsi the key, %r8 the timer, %rax its buckets, %rcx the strand, %ebx flags
 * and above them the toll of one call, and the scale of its buckets in the top half of %rbx.
 */
ROUTINE(leave):
	push	%r9			/* the toll */
	push	%r10			/* the time */
	push	%rax
	imul	.Lgolden_ratio(%rip), %rcx
	find_toll %rcx, %r9
	/* Unlike rdtsc, this waits until the function's own instructions have run. */
	read_clock rdtscp, %r10
	and	.Lstart + STUB_SHARD_MASK(%rip), %ecx
	first_place %rax, %eax, %rax
	cmp	%rsi, SLOT_KEY(%rax)
	jne	.Lsearch_calls
	cmp	%r8, SLOT_TIMER(%rax)
	jne	.Lsearch_calls
.Lend_call:
	mov	TOLL_TICKS(%r9), %rdi
	mov	%ebx, %edx
	add	%rdi, %rdx
	and	$-(1 << CALL_FLAG_BITS), %rdx
	mov	%rdx, TOLL_TICKS(%r9)
	mov	%r10, %rsi
	sub	SLOT_TIME(%rax), %rsi
	jb	.Lclock_went_back
.Lfree_slot:
	mov	SLOT_FLAGS(%rax), %rdx
	mov	%ecx, SLOT_LAST_SHARD(%rax)
	movq	$0, SLOT_KEY(%rax)
	sub	%rdx, %rdi
	pop	%rax
	test	$CALL_CHOSEN, %dl
	jz	.Lleft

	imul	$BUCKET_BYTES, %ecx, %edx
	add	%rax, %rdx
	shl	$TIMER_SHIFT, %ecx
	add	%rcx, %r8
	/* Rounding up undoes the flags, which were subtracted with the entry's toll. */
	add	$(1 << CALL_FLAG_BITS) - 1, %rdi
	and	$-(1 << CALL_FLAG_BITS), %rdi
	jnz	.Ltake_off_toll
.Ltally_call:
	mov	%rbx, %rax
	shr	$32, %rax
	imul	%rsi, %rax
	mov	%rax, %rcx
	or	$1 << (BUCKET_BITS + SCALE_BITS), %rcx
	/* A CPU that lacks this runs it as bsr, which on AMD's is several times slower. */
	lzcnt	%rcx, %rcx
	xor	.Lstart + STUB_LZCNT_TO_BSR(%rip), %ecx
	sub	$BUCKET_BITS, %ecx
	shr	%cl, %rax
	shl	$BUCKET_BITS, %ecx
	lea	-(SCALE_BITS << BUCKET_BITS)(%rax,%rcx), %eax
	cmp	$BUCKET_COUNT, %eax
	jae	.Llast_bucket
.Lfill_bucket:
	mov	$1, %ecx
	lock add %rsi, TIMER_SUM(%r8)
	lock xadd %rcx, (%rdx,%rax,8)
	test	$CALL_TAIL, %bl
	jnz	.Lcount_tail_call
	/* The bounds come last, since the tool reads only the buckets between them. */
.Lbound_call:
	lea	1(%rsi), %rdx
	not	%rsi
	cmp	TIMER_LEAST(%r8), %rsi
	ja	.Lwiden_bounds
	cmp	TIMER_MOST(%r8), %rdx
	ja	.Lwiden_bounds
	test	%rcx, %rcx
	jz	.Lend_later
.Lleft:
	pop	%r10
	pop	%r9
	ret

.Lwiden_bounds:
	raise	%rsi, TIMER_LEAST(%r8)
	raise	%rdx, TIMER_MOST(%r8)
	test	%rcx, %rcx
	jnz	.Lleft
.Lend_later:
	toll_since %r10
	add	%rax, TOLL_TICKS(%r9)
	jmp	.Lleft

.Lclock_went_back:
	xor	%esi, %esi
	jmp	.Lfree_slot

.Llast_bucket:
	mov	$BUCKET_COUNT - 1, %eax
	jmp	.Lfill_bucket

.Lcount_tail_call:
	lock incq TIMER_TAIL_CALLS(%r8)
	jmp	.Lbound_call

.Ltake_off_toll:
	mov	%rdi, %rax
	shr	$TOLL_UNKNOWN_SHIFT, %rax
	jz	1f
	lock add %rsi, TIMER_UNSURE(%r8)
1:	shl	$64 - TOLL_UNKNOWN_SHIFT, %rdi
	shr	$64 - TOLL_UNKNOWN_SHIFT + CALL_FLAG_BITS, %rdi
	/* One that is several times the call's whole time has leapt. */
	lea	(,%rsi,8), %rax
	cmp	%rax, %rdi
	ja	.Ltally_call
	cmp	%rsi, %rdi
	cmova	%rsi, %rdi
	sub	%rdi, %rsi
	lock add %rdi, TIMER_NESTED(%r8)
	jmp	.Ltally_call

.Lsearch_calls:
	push	%rcx
	call	.Lfind_call
	pop	%rcx
	je	.Lend_call
	shl	$TIMER_SHIFT, %ecx
	lock incq TIMER_UNMATCHED(%r8,%rcx)
	pop	%rax
	jmp	.Lleft

/* In: %rdi scratch, %rax the strand. */
ROUTINE(add_unknown_toll):
	imul	.Lgolden_ratio(%rip), %rax
	find_toll %rax, %rax
	incw	TOLL_TICKS + TOLL_UNKNOWN_SHIFT / 8(%rax)
	ret

ROUTINE(end):

/*
 * As begin_hit, but it is copied into a body in an enclave. A thread there is known only by the
 * base of %gs, which its TCS sets. That is given as a negative id.
 */
ROUTINE(enclave_hit):
	reserve_cells 1f
	rdgsbase %rax
	shr	$12, %rax
	bts	$31, %eax
	mov	%eax, HIT_TID(%r8)
	xor	%eax, %eax
	mov	%eax, HIT_PID(%r8)
	mov	%eax, HIT_FAULTS(%r8)
	jmp	2f
1:	lock incq RING_LOST(%r8)
	stc
2:
	.globl nee_stub_enclave_hit_end
nee_stub_enclave_hit_end:

	.section .note.GNU-stack, "", @progbits
