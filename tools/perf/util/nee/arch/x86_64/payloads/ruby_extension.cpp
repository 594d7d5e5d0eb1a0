// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/payloads/ruby_extension.hpp"

// The whole ELF file, so that building perf takes neither Ruby's headers nor a second link. It is
// mapped twice: as code, and a page further on as data. Ruby's integer N is the word 2N + 1.
asm(R"(
	.pushsection .rodata
	.globl nee_ruby_start, nee_ruby_name, nee_ruby_end
	.hidden nee_ruby_start, nee_ruby_name, nee_ruby_end
	.set	.Lrb_data, 4096
	.set	.Lrb_stub_bytes, 65536
	.balign	16
nee_ruby_start:
.Lrb:	.byte	0x7f, 'E', 'L', 'F', 2, 1, 1, 0
	.quad	0
	.short	3, 62			# ET_DYN, EM_X86_64
	.long	1
	.quad	0, .Lrb_segments - .Lrb, 0
	.long	0
	.short	64, 56, 4, 64, 0, 0

.Lrb_segments:
	.long	1, 5			# PT_LOAD, r-x
	.quad	0, 0, 0, .Lrb_end - .Lrb, .Lrb_end - .Lrb, 4096
	.long	1, 6			# PT_LOAD, rw-
	.quad	0, .Lrb_data, .Lrb_data, .Lrb_end - .Lrb, .Lrb_end - .Lrb, 4096
	.long	2, 6			# PT_DYNAMIC
	.quad	.Lrb_dynamic - .Lrb, .Lrb_dynamic - .Lrb + .Lrb_data, 0
	.quad	.Lrb_symbols - .Lrb_dynamic, .Lrb_symbols - .Lrb_dynamic, 8
	.long	0x6474e551, 6		# PT_GNU_STACK, or else stacks are made executable
	.quad	0, 0, 0, 0, 0, 16

.Lrb_dynamic:
	.quad	4, .Lrb_hash - .Lrb			# DT_HASH
	.quad	5, .Lrb_names - .Lrb			# DT_STRTAB
	.quad	6, .Lrb_symbols - .Lrb			# DT_SYMTAB
	.quad	7, .Lrb_relocations - .Lrb		# DT_RELA
	.quad	8, .Lrb_imports - .Lrb_relocations	# DT_RELASZ
	.quad	9, 24					# DT_RELAENT
	.quad	10, .Lrb_end - .Lrb_names		# DT_STRSZ
	.quad	11, 24					# DT_SYMENT
	.quad	0, 0

.Lrb_symbols:
	.fill	24
	.irp	name, define, new, event
	.long	.Lrb_name_\name - .Lrb_names, 0x12	# a global function, undefined
	.quad	0, 0
	.endr
	.long	.Lrb_name_init - .Lrb_names, 0x10012	# and one that is defined
	.quad	.Lrb_init - .Lrb, 0
.Lrb_relocations:
	.irp	symbol, 1, 2, 3
	.quad	.Lrb_imports - .Lrb + .Lrb_data + 8 * (\symbol - 1)
	.long	6, \symbol		# R_X86_64_GLOB_DAT
	.quad	0
	.endr
.Lrb_imports:
	.quad	0, 0, 0
	.set	.Lrb_define, .Lrb_imports + .Lrb_data
	.set	.Lrb_new, .Lrb_define + 8
	.set	.Lrb_event, .Lrb_define + 16
.Lrb_hash:
	.long	1, 5, 4			# one bucket, which has the last symbol
	.fill	5, 4

.Lrb_init:
	push	%rax
	lea	.Lrb_name_map(%rip), %rdi
	lea	.Lrb_map(%rip), %rsi
	xor	%edx, %edx
	call	*.Lrb_define(%rip)
	pop	%rax
	lea	.Lrb_name_trace(%rip), %rdi
	lea	.Lrb_trace(%rip), %rsi
	mov	$2, %edx
	jmp	*.Lrb_define(%rip)

.Lrb_map:
	xor	%edi, %edi
	mov	$.Lrb_stub_bytes, %esi
	mov	$3, %edx		# PROT_READ | PROT_WRITE
	mov	$0x22, %r10d		# MAP_PRIVATE | MAP_ANONYMOUS
	or	$-1, %r8
	xor	%r9d, %r9d
	mov	$9, %eax		# mmap
	syscall
	test	%rax, %rax
	js	1f
	mov	%rax, %r8
	mov	%rax, %rdi
	mov	$.Lrb_stub_bytes / 8, %ecx
	movabs	$0xccccc30000441f0f, %rax	# a nop that has room for a jump, and ret
	rep stosq
	mov	%r8, %rdi
	mov	$5, %edx		# PROT_READ | PROT_EXEC
	mov	$10, %eax		# mprotect
	syscall
	test	%rax, %rax
	cmovz	%r8, %rax
1:	lea	1(%rax,%rax), %rax
	ret

.Lrb_trace:
	xor	%edi, %edi		# in any thread
	shr	%rsi
	mov	%rdx, %rcx
	shr	%rcx
	lea	.Lrb_hook(%rip), %rdx
	jmp	*.Lrb_new(%rip)

# An rb_trace_arg_t starts with the event, the execution context and the control frame.
.Lrb_hook:
	push	%rsi
	call	*.Lrb_event(%rip)
	pop	%rsi
	mov	16(%rax), %rdi
	testl	$0x210, (%rax)		# RUBY_EVENT_RETURN | RUBY_EVENT_B_RETURN
	jz	1f
	add	$8, %rsi
1:	jmp	*%rsi

.Lrb_name_map:		.asciz	"__perf_nee_map"
.Lrb_name_trace:	.asciz	"__perf_nee_trace"
.Lrb_names:		.byte	0
.Lrb_name_define:	.asciz	"rb_define_global_function"
.Lrb_name_new:		.asciz	"rb_tracepoint_new"
.Lrb_name_event:	.asciz	"rb_tracearg_from_tracepoint"
.Lrb_name_init:		.ascii	"Init_"
nee_ruby_name:		.fill	33
.Lrb_end:
nee_ruby_end:
	.popsection
)");

extern "C" const char nee_ruby_start[], nee_ruby_name[], nee_ruby_end[];

namespace nee::arch {

// Ruby starts an extension by the function that is named after its file.
std::string ruby_extension(std::string_view name)
{
	std::string file(nee_ruby_start, nee_ruby_end);

	name.copy(&file[nee_ruby_name - nee_ruby_start], nee_ruby_end - nee_ruby_name - 1);
	return file;
}

} // namespace nee::arch
