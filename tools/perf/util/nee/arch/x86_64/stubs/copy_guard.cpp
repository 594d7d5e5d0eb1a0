// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/stubs/copy_guard.hpp"

#include <cstddef>

// In: %r8 the table. %r9 counts the entries down, %r10 is one of them, and %rax is how far that
// starts after the address in %rcx.
asm(R"(
	.pushsection .rodata
	.globl nee_copy_guard_start, nee_copy_guard_end
	.hidden nee_copy_guard_start, nee_copy_guard_end
nee_copy_guard_start:
	mov	(%r8), %r9
	mov	%r8, %r10
1:	dec	%r9
	js	9f
	add	$32, %r10
	cmp	8(%r10), %rcx
	jae	1b
	mov	(%r10), %r11
	mov	%r11, %rax
	sub	%rcx, %rax
	cmp	(%rdx), %rax
	jge	1b
	mov	(%r11), %r11d
	xor	24(%r10), %r11d
	and	28(%r10), %r11d
	jnz	1b
	test	%rax, %rax
	jle	2f
	mov	%rax, (%rdx)
	jmp	1b

2:	mov	8(%r10), %r11
	sub	%rcx, %r11
	cmp	(%rdx), %r11
	jae	3f
	mov	%r11, (%rdx)
3:	movb	$1, 8(%r8)
	mov	16(%r10), %rcx
	sub	%rax, %rcx
9:
nee_copy_guard_end:
	.popsection
)");

extern "C" const char nee_copy_guard_start[], nee_copy_guard_end[];

namespace nee::arch {

static_assert(sizeof(OriginalsHeader) == 32 && offsetof(OriginalsHeader, used) == 8 &&
	      sizeof(OriginalsEntry) == 32 && offsetof(OriginalsEntry, first_bytes) == 24);

void emit_copy_guard(Emitter &code, uint64_t table)
{
	code.set(R8, table);
	code.bytes({nee_copy_guard_start,
		    size_t(uintptr_t(nee_copy_guard_end) - uintptr_t(nee_copy_guard_start))});
}

} // namespace nee::arch
