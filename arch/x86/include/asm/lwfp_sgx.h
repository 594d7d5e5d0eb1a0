/* SPDX-License-Identifier: GPL-2.0 */
/* Carrying out an enclave's displaced instruction on its saved state. */
#ifndef _ASM_X86_LWFP_SGX_H
#define _ASM_X86_LWFP_SGX_H

#include <asm/lwfp.h>
#include <asm/sgx_debug.h>

/* An exception, and the signal that it becomes unless the vDSO takes it. */
struct lwfp_sgx_fault {
	unsigned int vector;
	int signal, code;
	unsigned long error_code, addr;
	bool is_retried;	/* the enclave accepts the page, and runs the instruction again */
};

/**
 * struct lwfp_sgx_cpu - an enclave thread as one SSA frame has it
 * @encl:	its enclave, which the owner keeps a reference to
 * @frames:	where its frames are
 * @frame:	which of them this is
 * @regs:	those that have been loaded; each costs an EDBGRD
 * @loaded:	a bit for each enum sgx_gpr that has been
 * @dirty:	and for each that must be written back
 * @err:	the first failure, after which accesses do nothing
 * @fault:	if @err is -EFAULT and this has a vector, the exception that the
 *		instruction would have raised
 */
struct lwfp_sgx_cpu {
	struct sgx_encl *encl;
	struct sgx_debug_frames frames;
	unsigned int frame;
	struct pt_regs regs;
	u32 loaded, dirty;
	int err;
	struct lwfp_sgx_fault fault;
};

int lwfp_sgx_open(struct lwfp_sgx_cpu *cpu, struct sgx_encl *encl, unsigned long tcs);
int lwfp_sgx_load_frame(struct lwfp_sgx_cpu *cpu, unsigned int frame);
int lwfp_sgx_load_all(struct lwfp_sgx_cpu *cpu);
unsigned long lwfp_sgx_stack_pointer(struct lwfp_sgx_cpu *cpu);
size_t lwfp_sgx_find_saved_sp(const u64 *words, size_t from, size_t nr, u64 *sp, u64 *ip);
u64 lwfp_sgx_vector_reg(struct lwfp_sgx_cpu *cpu, unsigned int nr);
u64 lwfp_sgx_segment_base(struct lwfp_sgx_cpu *cpu, unsigned int nr);
bool lwfp_sgx_exited_at_breakpoint(struct lwfp_sgx_cpu *cpu);
void lwfp_sgx_hide_exit(struct lwfp_sgx_cpu *cpu);
bool lwfp_sgx_is_resuming(struct pt_regs *host);
void lwfp_sgx_raise_fault(struct lwfp_sgx_cpu *cpu, struct pt_regs *host);

bool lwfp_sgx_can_emulate(const struct lwfp_insn *insn);
int lwfp_sgx_emulate(struct lwfp_sgx_cpu *cpu, const struct lwfp_insn *insn);

/*
 * An interrupt can arrive before a thread has got back into its enclave, and
 * must not be taken for a second exit. An exit clears the arithmetic flags and
 * ERESUME ignores them, so one of them can say that we have seen this one.
 */
static inline bool lwfp_sgx_first_sight(struct pt_regs *regs)
{
	bool seen = regs->flags & X86_EFLAGS_PF;

	regs->flags |= X86_EFLAGS_PF;
	return !seen;
}

#endif /* _ASM_X86_LWFP_SGX_H */
