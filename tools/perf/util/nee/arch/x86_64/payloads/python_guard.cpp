// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/payloads/python_guard.hpp"

// The whole ELF file, so that building perf takes neither Python's headers nor a second link. It is
// mapped twice: as code, and .Lpy_data further on as data. It has sections, symbols and unwind
// rules because its evaluator is in every stack of a recording.
asm(R"(
	.pushsection .rodata
	.globl nee_python_start, nee_python_path, nee_python_script, nee_python_end
	.hidden nee_python_start, nee_python_path, nee_python_script, nee_python_end
	.set	.Lpy_data, 8192

	.macro	py_imports each
	.irp	name, getenv, unsetenv, unlink, strcmp, strstr, getrlimit, pthread_self, pthread_getattr_np, pthread_attr_getstack, pthread_attr_destroy, Py_Version, Py_BuildValue, PyCFunction_NewEx, PyErr_Clear, PyImport_Inittab, PyInterpreterState_Get, PyInterpreterState_Main, PyRun_StringFlags, PyUnstable_WritePerfMapEntry, _PyEval_EvalFrameDefault, _PyInterpreterState_GetEvalFrameFunc, _PyInterpreterState_SetEvalFrameFunc
	\each	\name
	.endr
	.endm
	.macro	py_call name
	call	*.Lpy_got_\name + .Lpy_data(%rip)
	.endm
	.macro	py_address name, register
	mov	.Lpy_got_\name + .Lpy_data(%rip), \register
	.endm

	.balign	16
nee_python_start:
.Lpy:	.byte	0x7f, 'E', 'L', 'F', 2, 1, 1, 0
	.quad	0
	.short	3, 62			# ET_DYN, EM_X86_64
	.long	1
	.quad	0, .Lpy_segments - .Lpy, .Lpy_sections - .Lpy
	.long	0
	.short	64, 56, 5, 64, 5, 1

.Lpy_segments:
	.long	1, 5			# PT_LOAD, r-x
	.quad	0, 0, 0, .Lpy_end - .Lpy, .Lpy_end - .Lpy, 4096
	.long	1, 6			# PT_LOAD, rw-
	.quad	0, .Lpy_data, .Lpy_data, .Lpy_init - .Lpy, .Lpy_init - .Lpy, 4096
	.long	2, 6			# PT_DYNAMIC
	.quad	.Lpy_dynamic - .Lpy, .Lpy_dynamic - .Lpy + .Lpy_data, 0
	.quad	.Lpy_symbols - .Lpy_dynamic, .Lpy_symbols - .Lpy_dynamic, 8
	.long	7, 4			# PT_TLS, all zero
	.quad	0, .Lpy_data, .Lpy_data, 0, 24, 8
	.long	0x6474e551, 6		# PT_GNU_STACK, or else stacks are made executable
	.quad	0, 0, 0, 0, 0, 16

# Each thread's variables.
	.set	.Lpy_floor, 0		# the lowest stack pointer at which it takes trampolines
	.set	.Lpy_span, 8		# from there to the top of its stack; zero until measured
	.set	.Lpy_expected, 16	# its C recursion units within the innermost evaluation
	.set	.Lpy_no_units, 20	# stands for those units where Python has none

	.macro	py_section name, type, flags, start, end, link=0, info=0, entry=0
	.long	.Lpy_name_\name - .Lpy_names, \type
	.quad	\flags, \start - .Lpy, \start - .Lpy, \end - \start
	.long	\link, \info
	.quad	1, \entry
	.endm
.Lpy_sections:
	.fill	64
	py_section strtab, 3, 2, .Lpy_names, .Lpy_names_end
	py_section text, 1, 6, .Lpy_init, .Lpy_rules
	py_section symtab, 2, 2, .Lpy_symbols, .Lpy_relocations, 1, 1, 24
	py_section eh_frame, 1, 2, .Lpy_rules, .Lpy_names

.Lpy_dynamic:
	.quad	4, .Lpy_hash - .Lpy			# DT_HASH
	.quad	5, .Lpy_names - .Lpy			# DT_STRTAB
	.quad	6, .Lpy_symbols - .Lpy			# DT_SYMTAB
	.quad	7, .Lpy_relocations - .Lpy		# DT_RELA
	.quad	8, .Lpy_got - .Lpy_relocations		# DT_RELASZ
	.quad	9, 24					# DT_RELAENT
	.quad	10, .Lpy_names_end - .Lpy_names		# DT_STRSZ
	.quad	11, 24					# DT_SYMENT
	.quad	12, .Lpy_init - .Lpy			# DT_INIT
	.quad	0, 0

	.macro	py_import name
.Lpy_symbol_\name:
	.long	.Lpy_name_\name - .Lpy_names, 0x20	# weak and undefined
	.quad	0, 0
	.endm
	.macro	py_function name, end
	.long	.Lpy_name_\name - .Lpy_names, 0x20012	# a global function in .text
	.quad	.Lpy_\name - .Lpy, \end - .Lpy_\name
	.endm
.Lpy_symbols:
	.fill	24
	py_imports py_import
	py_function evaluate, .Lpy_too_deep
	py_function too_deep, .Lpy_rules

	.macro	py_relocate place, type, symbol, addend
	.quad	\place - .Lpy + .Lpy_data
	.long	\type, \symbol
	.quad	\addend
	.endm
	.macro	py_bind name		# R_X86_64_GLOB_DAT
	py_relocate .Lpy_got_\name, 6, (.Lpy_symbol_\name-.Lpy_symbols)/24, 0
	.endm
.Lpy_relocations:
	py_imports py_bind
	py_relocate .Lpy_tls, 18, 0, 0	# R_X86_64_TPOFF64
	.irp	name, pause, resume	# R_X86_64_RELATIVE
	py_relocate .Lpy_method_\name, 8, 0, .Lpy_name_\name-.Lpy
	py_relocate .Lpy_method_\name+8, 8, 0, .Lpy_\name-.Lpy
	.endr

	.macro	py_slot name
.Lpy_got_\name:
	.quad	0
	.endm
.Lpy_got:
	py_imports py_slot
.Lpy_tls:		.quad	0
.Lpy_method_pause:	.quad	0, 0, 4, 0	# a PyMethodDef with METH_NOARGS
.Lpy_method_resume:	.quad	0, 0, 4, 0
.Lpy_codecs:		.quad	0	# the function that makes the module _codecs
.Lpy_trampolines:	.quad	0	# Python's evaluator that calls them
.Lpy_units:		.quad	0	# the offset of PyThreadState.c_recursion_remaining, if any
.Lpy_main_stack:	.quad	0	# about where it starts
.Lpy_pauses:		.long	0
.Lpy_deep_calls:	.long	0	# that have not returned
.Lpy_listed:		.long	0
.Lpy_hash:
	.long	1, (.Lpy_relocations - .Lpy_symbols) / 24, 0	# one bucket, which is empty
	.fill	(.Lpy_relocations - .Lpy_symbols) / 24, 4

# Python makes _codecs in every start, whatever its options, just before -X perf would take effect.
	.balign	16
.Lpy_init:
	push	%rbx
	lea	4096(%rsp), %rax
	mov	%rax, .Lpy_main_stack + .Lpy_data(%rip)
	lea	.Lpy_path(%rip), %rdi
	py_call	unlink
	lea	.Lpy_name_preload(%rip), %rdi
	py_call	getenv
	mov	%rax, %rbx
	test	%rax, %rax
	jz	2f
	mov	%rax, %rdi
	lea	.Lpy_path(%rip), %rsi
	py_call	strstr
	test	%rax, %rax
	jz	2f
	cmp	%rax, %rbx
	je	1f
	movb	$0, -1(%rax)
	jmp	2f
1:	lea	.Lpy_name_preload(%rip), %rdi
	py_call	unsetenv

2:	lea	.Lpy_got + .Lpy_data(%rip), %rax
	lea	.Lpy_tls + .Lpy_data(%rip), %rcx
3:	cmpq	$0, (%rax)
	je	7f
	add	$8, %rax
	cmp	%rcx, %rax
	jb	3b
	py_address Py_Version, %rax
	cmpw	$0x30d, 2(%rax)
	ja	4f
	movb	$52, .Lpy_units + .Lpy_data(%rip)
	je	4f
	movb	$36, .Lpy_units + .Lpy_data(%rip)

4:	py_address PyImport_Inittab, %rbx
	mov	(%rbx), %rbx
5:	mov	(%rbx), %rdi
	add	$16, %rbx
	test	%rdi, %rdi
	jz	7f
	lea	.Lpy_name_codecs(%rip), %rsi
	py_call	strcmp
	test	%eax, %eax
	jnz	5b
	lea	.Lpy_run_script(%rip), %rax
	xchg	%rax, -8(%rbx)
	mov	%rax, .Lpy_codecs + .Lpy_data(%rip)
7:	pop	%rbx
	ret

	.macro	py_method name
	lea	.Lpy_method_\name + .Lpy_data(%rip), %rdi
	xor	%esi, %esi
	xor	%edx, %edx
	py_call	PyCFunction_NewEx
	.endm
.Lpy_run_script:
	push	%rbx
	py_call	PyInterpreterState_Get
	mov	%rax, %rbx
	py_call	PyInterpreterState_Main
	cmp	%rax, %rbx
	jne	2f
	py_method pause
	mov	%rax, %rbx
	py_method resume
	lea	.Lpy_name_globals(%rip), %rdi
	lea	.Lpy_name_pause(%rip), %rsi
	mov	%rbx, %rdx
	lea	.Lpy_name_resume(%rip), %rcx
	mov	%rax, %r8
	xor	%eax, %eax
	py_call	Py_BuildValue
	test	%rax, %rax
	jz	1f
	lea	.Lpy_script(%rip), %rdi
	mov	$257, %esi		# Py_file_input
	mov	%rax, %rdx
	mov	%rax, %rcx
	xor	%r8d, %r8d
	py_call	PyRun_StringFlags
1:	py_call	PyErr_Clear
2:	pop	%rbx
	jmp	*.Lpy_codecs + .Lpy_data(%rip)

.Lpy_pause:
	lock incl .Lpy_pauses + .Lpy_data(%rip)
	jmp	1f
.Lpy_resume:
	lock decl .Lpy_pauses + .Lpy_data(%rip)
1:	push	%rax
	call	.Lpy_choose
	pop	%rax
	lea	.Lpy_names(%rip), %rdi	# the empty format, which gives None
	xor	%eax, %eax
	jmp	*.Lpy_got_Py_BuildValue + .Lpy_data(%rip)

# Gives the interpreter the evaluator that is due, unless a debugger or a compiler has put in its own.
.Lpy_choose:
	push	%rbx
	py_call	PyInterpreterState_Get
	mov	%rax, %rbx
	mov	%rax, %rdi
	py_call	_PyInterpreterState_GetEvalFrameFunc
	cmpq	$0, .Lpy_trampolines + .Lpy_data(%rip)
	jne	1f
	mov	%rax, .Lpy_trampolines + .Lpy_data(%rip)
1:	lea	.Lpy_evaluate(%rip), %rsi
	py_address _PyEval_EvalFrameDefault, %rdx
	mov	.Lpy_trampolines + .Lpy_data(%rip), %rcx
	mov	%rbx, %rdi
	pop	%rbx
	.irp	known, %rsi, %rdx, %rcx
	cmp	\known, %rax
	je	2f
	.endr
	ret
2:	cmpl	$0, .Lpy_deep_calls + .Lpy_data(%rip)
	cmovne	%rdx, %rsi
	cmpl	$0, .Lpy_pauses + .Lpy_data(%rip)
	cmovne	%rcx, %rsi
	jmp	*.Lpy_got__PyInterpreterState_SetEvalFrameFunc + .Lpy_data(%rip)

# Sets the floor and the span of the thread whose variables are at %rbx. It keeps the arguments.
.Lpy_measure:
	push	%rdi
	push	%rsi
	push	%rdx
	sub	$80, %rsp		# a pthread_attr_t, and then the stack's start and size
	py_call	pthread_self
	mov	%rax, %rdi
	mov	%rsp, %rsi
	py_call	pthread_getattr_np
	test	%eax, %eax
	jz	2f
	mov	$3, %edi		# RLIMIT_STACK, as without /proc the main thread is not told
	mov	%rsp, %rsi
	py_call	getrlimit
	mov	(%rsp), %rax
	mov	.Lpy_main_stack + .Lpy_data(%rip), %rdx
	jmp	1f
2:	mov	%rsp, %rdi
	lea	64(%rsp), %rsi
	lea	72(%rsp), %rdx
	py_call	pthread_attr_getstack
	mov	%rsp, %rdi
	py_call	pthread_attr_destroy
	mov	72(%rsp), %rax
	mov	64(%rsp), %rdx
	add	%rax, %rdx
1:	shr	$2, %rax
	mov	$256 << 20, %ecx	# a stack may have no limit, but memory has
	cmp	%rcx, %rax
	cmova	%rcx, %rax
	sub	%rax, %rdx
	mov	%rdx, .Lpy_floor(%rbx)
	mov	%rax, .Lpy_span(%rbx)
	add	$80, %rsp
	pop	%rdx
	pop	%rsi
	pop	%rdi
	ret

# The evaluator: (thread state, frame, throwflag). A stack that is not the thread's own has an
# unknown size, and so is too deep from the start.
#
# If units have been taken since the enclosing evaluation, C has called Python, which would have
# taken two more in any case. Otherwise they are given back for the length of the call.
.Lpy_evaluate:
	push	%rbp
	mov	%rsp, %rbp
	push	%rbx
	push	%r12
	push	%r13
	push	%r14
.Lpy_evaluate_body:
	mov	.Lpy_tls + .Lpy_data(%rip), %rbx
	add	%fs:0, %rbx
	cmpq	$0, .Lpy_span(%rbx)
	jne	1f
	call	.Lpy_measure
1:	lea	.Lpy_no_units(%rbx), %r12
	mov	.Lpy_units + .Lpy_data(%rip), %rax
	test	%rax, %rax
	jz	2f
	lea	(%rdi,%rax), %r12
2:	mov	.Lpy_expected(%rbx), %r13d
	xor	%r14d, %r14d
	cmp	(%r12), %r13d
	sete	%r14b
	add	%r14d, %r14d
	add	%r14d, (%r12)
	mov	(%r12), %eax
	sub	$2, %eax
	mov	%eax, .Lpy_expected(%rbx)

	lea	.Lpy_too_deep(%rip), %rcx
	mov	%rsp, %rax
	sub	.Lpy_floor(%rbx), %rax
	cmp	.Lpy_span(%rbx), %rax
	cmovb	.Lpy_trampolines + .Lpy_data(%rip), %rcx
	call	*%rcx
	sub	%r14d, (%r12)
	mov	%r13d, .Lpy_expected(%rbx)
	pop	%r14
	pop	%r13
	pop	%r12
	pop	%rbx
	pop	%rbp
	ret

# Evaluates a frame, and all that it calls, as Python does alone.
.Lpy_too_deep:
	push	%rbp
	mov	%rsp, %rbp
	push	%rdi
	push	%rsi
	push	%rdx
	push	%rax
	lock btsl $0, .Lpy_listed + .Lpy_data(%rip)
	jc	1f
	lea	.Lpy_too_deep(%rip), %rdi
	mov	$1, %esi
	lea	.Lpy_name_too_deep(%rip), %rdx
	py_call	PyUnstable_WritePerfMapEntry
1:	lock incl .Lpy_deep_calls + .Lpy_data(%rip)
	call	.Lpy_choose
	mov	-8(%rbp), %rdi
	mov	-16(%rbp), %rsi
	mov	-24(%rbp), %rdx
	py_call	_PyEval_EvalFrameDefault
	mov	%rax, (%rsp)
	lock decl .Lpy_deep_calls + .Lpy_data(%rip)
	call	.Lpy_choose
	pop	%rax
	leave
	ret

# Both functions start with "push %rbp; mov %rsp, %rbp", and end with one byte of "ret".
	.macro	py_rules start, end
	.long	2f - 1f
1:	.long	. - .Lpy_rules, \start - ., \end - \start
	.byte	0
	.byte	0x41, 0x0e, 16, 0x86, 2		# after 1 byte, the frame is at %rsp + 16 and has %rbp
	.byte	0x43, 0x0d, 6			# after 3 more, it is at %rbp + 16
	.endm
	.macro	py_rules_end bytes
	.byte	0x02, \bytes, 0x0c, 7, 8, 0xc6	# at the ret, it is at %rsp + 8
	.balign	4
2:
	.endm
.Lpy_rules:
	.long	2f - 1f
1:	.long	0
	.byte	1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b	# addresses are relative, in 32 bits
	.byte	0x0c, 7, 8, 0x90, 1		# the frame is at %rsp + 8, with the return address
	.balign	4
2:	py_rules .Lpy_evaluate, .Lpy_too_deep
	.byte	0x47, 0x83, 3, 0x8c, 4, 0x8d, 5, 0x8e, 6	# after 7 more, it has the other four
	py_rules_end .Lpy_too_deep-1-.Lpy_evaluate_body
	py_rules .Lpy_too_deep, .Lpy_rules
	py_rules_end .Lpy_rules-5-.Lpy_too_deep
	.long	0

	.macro	py_name name, text
.Lpy_name_\name:
	.ifb	\text
	.asciz	"\name"
	.else
	.asciz	"\text"
	.endif
	.endm
.Lpy_names:
	.byte	0
	py_imports py_name
	py_name	pause
	py_name	resume
	py_name	globals, "{sNsN}"
	py_name	codecs, "_codecs"
	py_name	preload, "LD_PRELOAD"
	py_name	evaluate, "perf_nee_stack_guard"
	py_name	too_deep, "py::[too deep for names]"
	.irp	name, strtab, text, symtab, eh_frame
	py_name	\name, ".\name"
	.endr
.Lpy_names_end:
nee_python_path:
.Lpy_path:	.fill	64
nee_python_script:
.Lpy_script:	.fill	2048
.Lpy_end:
nee_python_end:
	.popsection
)");

extern "C" const char nee_python_start[], nee_python_path[], nee_python_script[], nee_python_end[];

namespace nee::arch {

std::string python_guard(std::string_view path, std::string_view script)
{
	std::string file(nee_python_start, nee_python_end);

	path.copy(&file[nee_python_path - nee_python_start],
		  nee_python_script - nee_python_path - 1);
	script.copy(&file[nee_python_script - nee_python_start],
		    nee_python_end - nee_python_script - 1);
	return file;
}

} // namespace nee::arch
