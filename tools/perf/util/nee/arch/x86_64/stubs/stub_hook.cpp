// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/stubs/stub_hook.hpp"

#include <cstddef>

// In: %r8 the mailbox, and at %rsp a Frame. It may change %rax, %rcx, %rdx, %rsi, %rdi and
// %r9 to %r11. While it waits, %r9 is its slot, or zero if none was free.
asm(R"(
	.pushsection .rodata
	.globl nee_hook_start, nee_hook_end
	.hidden nee_hook_start, nee_hook_end
nee_hook_start:
	testl	$0x3fffffff, (%r8)	# FUTEX_TID_MASK
	jz	9f
	mov	$39, %eax		# getpid
	syscall
	mov	%eax, (%rsp)
	mov	$186, %eax		# gettid
	syscall
	mov	%eax, 4(%rsp)
	movq	$0, 48(%rsp)
	movq	$50000000, 56(%rsp)

1:	lea	64(%r8), %r9
2:	xor	%eax, %eax
	mov	$2, %ecx
	lock cmpxchg %ecx, (%r9)
	je	3f
	add	$64, %r9
	test	$4095, %r9d
	jnz	2b
	xor	%r9d, %r9d
	mov	%r8, %rdi
	mov	(%rdi), %edx
	jmp	6f

3:	mov	$6, %edx
4:	mov	-8(%rsp,%rdx,8), %rax
	mov	%rax, (%r9,%rdx,8)
	dec	%edx
	jnz	4b
	lock xadd %ecx, 8(%r8)
	or	$1, %ecx
	mov	%ecx, 68(%rsp)
	mov	%ecx, (%r9)
	lea	4(%r8), %rdi
	lock incl (%rdi)
	mov	$1, %esi		# FUTEX_WAKE
	mov	$1, %edx
	mov	$202, %eax		# futex
	syscall

5:	mov	%r9, %rdi
	mov	68(%rsp), %edx
6:	xor	%esi, %esi		# FUTEX_WAIT
	lea	48(%rsp), %r10
	mov	$202, %eax
	syscall
	testl	$0x3fffffff, (%r8)
	jz	9f
	test	%r9, %r9
	jz	7f
	cmp	%edx, (%r9)
	jne	9f
7:	cmp	$-110, %eax		# ETIMEDOUT; any other wait counts as a millisecond
	jne	8f
	subl	$49, 64(%rsp)
8:	decl	64(%rsp)
	js	0f
	test	%r9, %r9
	jz	1b
	jmp	5b
0:	movl	$0, (%r8)
9:
nee_hook_end:
	.popsection
)");

extern "C" const char nee_hook_start[], nee_hook_end[];

namespace nee::arch {
namespace {

struct Frame {
	HookMessage message;
	uint64_t timeout[2];
	uint32_t patience_ms;
	uint32_t ticket;
};

static_assert(sizeof(MailboxPage) == 4096 && offsetof(MailboxPage, slots[0].message) == 72 &&
	      offsetof(Frame, patience_ms) == 64);

constexpr uint8_t ALSO_SAVED[] = {R8 + 1, R8 + 2, R8 + 3};
constexpr int32_t WORD = sizeof(uint64_t), FRAME_BYTES = sizeof(Frame);

void emit_waiting(Emitter &code, StubBody &body, const HookStub &hook)
{
	for (const uint8_t saved : ALSO_SAVED)
		code.push(saved);
	code.address_of(RSP, {RSP, -FRAME_BYTES});
	for (size_t index = 0; index < std::size(HookMessage().values); index++) {
		const Memory value{RSP, int32_t(offsetof(HookMessage, values) + index * WORD)};
		code.set(RAX, 0);
		code.store(value, RAX);
		if (index >= body.values())
			continue;
		Emitter::Label unknown;
		body.compute_value(index, unknown);
		code.store(value, RAX);
		code.bind(unknown);
		code.address_of(RSP, {RBX, -FRAME_BYTES - int32_t(std::size(ALSO_SAVED)) * WORD});
	}
	code.set(RAX, hook.key);
	code.store({RSP, offsetof(HookMessage, key)}, RAX);
	code.set(RAX, hook.patience_ms);
	code.store32({RSP, offsetof(Frame, patience_ms)}, RAX);
	code.set(R8, hook.mailbox);
	code.bytes({nee_hook_start, size_t(uintptr_t(nee_hook_end) - uintptr_t(nee_hook_start))});
	code.address_of(RSP, {RSP, FRAME_BYTES});
	for (size_t index = std::size(ALSO_SAVED); index--;)
		code.pop(ALSO_SAVED[index]);
}

} // namespace

void emit_hook(Emitter &code, const StubSite &site, const HookStub &hook)
{
	Emitter::Label wanted, unwanted;
	for (const uint32_t number : hook.only_calls) {
		code.bytes({0x3d}); // cmp $number, %eax
		code.word(number);
		code.jump(wanted, Condition::Equal);
	}
	if (!hook.only_calls.empty())
		code.jump(unwanted);
	code.bind(wanted);
	StubBody body(code, site, hook.statements);
	emit_waiting(code, body, hook);
	body.finish();
	code.bind(unwanted);
}

} // namespace nee::arch
