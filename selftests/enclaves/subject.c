// SPDX-License-Identifier: GPL-2.0
/* An enclave with an ecall for each thing that a tool has to cope with. */

#include "runtime/runtime.h"
#include "runtime/protocol.h"
#include "subject.h"

#define VISIBLE		__attribute__((noipa))
#define GPRSGX_RIP	17
#define FAULT_BYTES	2

asm(".text\n"
	".type starts_with_x87, @function\n"
	"starts_with_x87: fldpi; fstp %st(0); ret\n"
	".size starts_with_x87, . - starts_with_x87\n");

/* Fortanix's converter overwrites this section. */
asm(".section .text_no_sgx, \"ax\"; .ascii \"outside only\"; .text\n");

/* As the entry of the SDK's simulation: it moves to the stack in RCX, and links a frame there. */
asm(".text\n"
	".globl simulated_entry; .type simulated_entry, @function\n"
	"simulated_entry: .cfi_startproc\n"
	"pop %r8; xchg %rcx, %rsp; push %rcx; push %rcx; push %r8; push %rbp\n"
	".cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
	"mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
	"call enclave_main\n"
	"pop %rbp; pop %r8; pop %rsp; jmp *%r8; .cfi_endproc\n"
	".size simulated_entry, . - simulated_entry\n");

static VISIBLE unsigned long inner(unsigned long rounds)
{
	unsigned long state = 1;

	while (rounds--)
		state = (state ^ state >> 7) * 0x9e3779b97f4a7c15;
	return state;
}

static VISIBLE unsigned long outer(unsigned long rounds)
{
	return inner(rounds) | 1;
}

static VISIBLE long faulting(void)
{
	asm volatile("ud2");
	return 1;
}

static VISIBLE long reading_null(void)
{
	asm volatile("cmpl (%0), %%eax" : : "a"(0L) : "cc");
	return 1;
}

static VISIBLE long skip_fault(unsigned long *interrupted)
{
	interrupted[GPRSGX_RIP] += FAULT_BYTES;
	return 1;
}

static long touch(const struct subject_job *job)
{
	for (unsigned long page = 0; page < job->heap_pages; page++)
		job->heap[page * ENCLAVE_PAGE]++;
	return 1;
}

long enclave_main(long ecall, void *argument, unsigned long *interrupted)
{
	const struct subject_job *job = argument;

	if (interrupted)
		return !!skip_fault(interrupted);
	if (ecall == SUBJECT_FAULT)
		return !!faulting();
	if (ecall == SUBJECT_READ_NULL)
		return !!reading_null();
	return ecall == SUBJECT_TOUCH ? touch(job) : !!outer(job->rounds);
}
