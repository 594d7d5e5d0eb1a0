// SPDX-License-Identifier: GPL-2.0
/* An enclave thread's registers, read from its SSA frame only as they are needed. */
#include <linux/bitfield.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>
#include <asm/fpu/types.h>
#include <asm/vdso.h>

#include "lwfp_sgx.h"

static void read_ssa(struct lwfp_sgx_cpu *cpu, unsigned long addr, void *buf, size_t len)
{
	memset(buf, 0, len);
	if (!cpu->err)
		cpu->err = sgx_debug_read(cpu->encl, addr, buf, len);
}

static void write_ssa(struct lwfp_sgx_cpu *cpu, unsigned long addr, const void *buf, size_t len)
{
	if (!cpu->err)
		cpu->err = sgx_debug_write(cpu->encl, addr, buf, len);
}

static unsigned long gpr_addr(struct lwfp_sgx_cpu *cpu, enum sgx_gpr nr)
{
	return sgx_debug_gpr(&cpu->frames, cpu->frame, nr);
}

static unsigned long *cached(struct lwfp_sgx_cpu *cpu, enum sgx_gpr nr)
{
	if (nr == SGX_GPR_RFLAGS)
		return &cpu->regs.flags;
	if (nr == SGX_GPR_RIP)
		return &cpu->regs.ip;
	return nr < SGX_GPR_RFLAGS ? lwfp_gpr(&cpu->regs, nr) : NULL;
}

u64 lwfp_sgx_get(struct lwfp_sgx_cpu *cpu, enum sgx_gpr nr)
{
	unsigned long uncached, *value = cached(cpu, nr) ?: &uncached;

	if (value == &uncached || !(cpu->loaded & BIT(nr)))
		read_ssa(cpu, gpr_addr(cpu, nr), value, sizeof(*value));
	cpu->loaded |= BIT(nr);
	return *value;
}

/* For the registers of pt_regs. Nothing is written before lwfp_sgx_commit(). */
void lwfp_sgx_set(struct lwfp_sgx_cpu *cpu, enum sgx_gpr nr, u64 value)
{
	*cached(cpu, nr) = value;
	cpu->loaded |= BIT(nr);
	cpu->dirty |= BIT(nr);
}

void lwfp_sgx_commit(struct lwfp_sgx_cpu *cpu)
{
	for (enum sgx_gpr nr = 0; nr <= SGX_GPR_RIP; nr++) {
		if (cpu->dirty & BIT(nr))
			write_ssa(cpu, gpr_addr(cpu, nr), cached(cpu, nr), sizeof(u64));
	}
	cpu->dirty = 0;
}

/* Turn to one of the thread's frames, and load its ip. */
int lwfp_sgx_load_frame(struct lwfp_sgx_cpu *cpu, unsigned int frame)
{
	cpu->frame = frame;
	cpu->loaded = 0;
	lwfp_sgx_get(cpu, SGX_GPR_RIP);
	return cpu->err;
}

/* Start on the frame that the last exit from @tcs wrote. */
int lwfp_sgx_open(struct lwfp_sgx_cpu *cpu, struct sgx_encl *encl, unsigned long tcs)
{
	*cpu = (struct lwfp_sgx_cpu){
		.encl = encl,
		.regs = { .cs = __USER_CS, .ss = __USER_DS, .orig_ax = -1 },
	};
	return sgx_debug_find_frames(encl, tcs, &cpu->frames) ?:
	       lwfp_sgx_load_frame(cpu, cpu->frames.nr - 1);
}

int lwfp_sgx_load_all(struct lwfp_sgx_cpu *cpu)
{
	for (enum sgx_gpr nr = 0; nr <= SGX_GPR_RIP; nr++)
		lwfp_sgx_get(cpu, nr);
	return cpu->err;
}

/* As it is in the frame, whatever a failed instruction has made of it. */
unsigned long lwfp_sgx_stack_pointer(struct lwfp_sgx_cpu *cpu)
{
	unsigned long sp = 0;

	sgx_debug_read(cpu->encl, gpr_addr(cpu, SGX_GPR_RSP), &sp, sizeof(sp));
	return sp;
}

/* The flags that user mode can have or lack; IF and bit 1 are always set. */
#define FREE_FLAGS	(LWFP_ARITH_FLAGS | X86_EFLAGS_DF | X86_EFLAGS_RF | X86_EFLAGS_AC | \
			 X86_EFLAGS_ID)
/* Registers before the flags: sixteen in GPRSGX, and the ip too in a sigcontext. */
#define NR_SAVED_GPRS	16

/**
 * lwfp_sgx_find_saved_sp() - look for the registers of a thread that changed stacks
 * @words:	a copy of a stack
 * @from:	zero, or the last result
 * @nr:		how many words there are
 * @sp:		out: a candidate stack pointer
 * @ip:		out: the instruction pointer that goes with it
 *
 * A runtime saves them as GPRSGX or as a sigcontext has them. The flags give them
 * away, and each word that can be those is offered in both layouts.
 *
 * Return: non-zero if there was another candidate.
 */
size_t lwfp_sgx_find_saved_sp(const u64 *words, size_t from, size_t nr, u64 *sp, u64 *ip)
{
	for (size_t next = max_t(size_t, from + 1, 2 * NR_SAVED_GPRS); next / 2 + 1 < nr; next++) {
		const u64 *flags = words + next / 2;

		if ((*flags & ~FREE_FLAGS) != (X86_EFLAGS_IF | X86_EFLAGS_FIXED))
			continue;
		*sp = next % 2 ? flags[SGX_GPR_RSP - SGX_GPR_RFLAGS] : flags[-2];
		*ip = next % 2 ? flags[SGX_GPR_RIP - SGX_GPR_RFLAGS] : flags[-1];
		return next;
	}
	return 0;
}

bool lwfp_sgx_exited_at_breakpoint(struct lwfp_sgx_cpu *cpu)
{
	return (u32)lwfp_sgx_get(cpu, SGX_GPR_EXITINFO) ==
	       SGX_EXITINFO(SGX_EXIT_SOFTWARE, X86_TRAP_BP);
}

/*
 * Make our breakpoint's exit look like an interrupt's. A runtime that enters the
 * enclave for a signal would take a valid EXITINFO for a crash. The rest of its word
 * is kept, since that holds AEXNOTIFY.
 */
void lwfp_sgx_hide_exit(struct lwfp_sgx_cpu *cpu)
{
	const u32 exitinfo = 0;

	write_ssa(cpu, gpr_addr(cpu, SGX_GPR_EXITINFO), &exitinfo, sizeof(exitinfo));
}

/* Is ENCLU the host's next instruction? */
bool lwfp_sgx_is_resuming(struct pt_regs *host)
{
	static const u8 enclu[] = { 0x0f, 0x01, 0xd7 };
	u8 code[sizeof(enclu)];

	return !copy_from_user(code, (void __user *)host->ip, sizeof(code)) &&
	       !memcmp(code, enclu, sizeof(code));
}

/* A frame starts with an XSAVE area in the standard format. */
#define XSAVE_ADDR(cpu, field)							\
	((cpu)->frames.first + (cpu)->frame * (cpu)->frames.size +		\
	 offsetof(struct xregs_state, field))

static u64 xstate_in_use(struct lwfp_sgx_cpu *cpu)
{
	u64 features;

	read_ssa(cpu, XSAVE_ADDR(cpu, header.xfeatures), &features, sizeof(features));
	return features;
}

void lwfp_sgx_get_xmm(struct lwfp_sgx_cpu *cpu, unsigned int nr, union lwfp_xmm *value)
{
	*value = (union lwfp_xmm){};
	if (xstate_in_use(cpu) & XFEATURE_MASK_SSE)
		read_ssa(cpu, XSAVE_ADDR(cpu, i387.xmm_space) + nr * sizeof(*value), value,
			 sizeof(*value));
}

u64 lwfp_sgx_vector_reg(struct lwfp_sgx_cpu *cpu, unsigned int nr)
{
	union lwfp_xmm value;

	lwfp_sgx_get_xmm(cpu, nr, &value);
	return value.low;
}

u64 lwfp_sgx_segment_base(struct lwfp_sgx_cpu *cpu, unsigned int nr)
{
	return lwfp_sgx_get(cpu, nr ? SGX_GPR_GSBASE : SGX_GPR_FSBASE);
}

/* Written at once, so this must be the last thing that an instruction does. */
void lwfp_sgx_set_xmm(struct lwfp_sgx_cpu *cpu, unsigned int nr, const union lwfp_xmm *value)
{
	static const union lwfp_xmm zeros[16];
	u64 features = xstate_in_use(cpu);

	/* Registers in their initial state need not have been saved. */
	if (!(features & XFEATURE_MASK_SSE)) {
		features |= XFEATURE_MASK_SSE;
		write_ssa(cpu, XSAVE_ADDR(cpu, i387.xmm_space), zeros, sizeof(zeros));
		write_ssa(cpu, XSAVE_ADDR(cpu, header.xfeatures), &features, sizeof(features));
	}
	write_ssa(cpu, XSAVE_ADDR(cpu, i387.xmm_space) + nr * sizeof(*value), value,
		  sizeof(*value));
}

u32 lwfp_sgx_get_mxcsr(struct lwfp_sgx_cpu *cpu)
{
	u32 value;

	read_ssa(cpu, XSAVE_ADDR(cpu, i387.mxcsr), &value, sizeof(value));
	return value;
}

void lwfp_sgx_set_mxcsr(struct lwfp_sgx_cpu *cpu, u32 value)
{
	write_ssa(cpu, XSAVE_ADDR(cpu, i387.mxcsr), &value, sizeof(value));
}

/* The x87 half of the legacy area, which need not be saved in its initial state. */
struct x87_state {
	u16 control, status, in_use, opcode;
	u64 ip, data;
	struct lwfp_x87_value stack[8];
};

#define X87_INITIAL_CONTROL	0x37f
#define X87_EXCEPTIONS		GENMASK(5, 0)
#define X87_C1			BIT(9)
#define X87_TOP			GENMASK(13, 11)

u16 lwfp_sgx_get_x87_control(struct lwfp_sgx_cpu *cpu)
{
	u16 value = X87_INITIAL_CONTROL;

	if (xstate_in_use(cpu) & XFEATURE_MASK_FP)
		read_ssa(cpu, XSAVE_ADDR(cpu, i387.cwd), &value, sizeof(value));
	return value;
}

/* As lwfp_sgx_set_xmm(). @raised has the exceptions that loading @value raised. */
void lwfp_sgx_push_x87(struct lwfp_sgx_cpu *cpu, const struct lwfp_x87_value *value, u16 raised)
{
	const size_t head = offsetof(struct x87_state, stack);
	struct x87_state x87 = { .control = X87_INITIAL_CONTROL };
	u64 features = xstate_in_use(cpu);
	unsigned int top;

	if (features & XFEATURE_MASK_FP) {
		read_ssa(cpu, XSAVE_ADDR(cpu, i387.cwd), &x87, head);
		read_ssa(cpu, XSAVE_ADDR(cpu, i387.st_space), x87.stack + 1,
			 sizeof(x87.stack) - sizeof(*value));
	}
	top = (FIELD_GET(X87_TOP, x87.status) - 1) % ARRAY_SIZE(x87.stack);
	x87.status &= ~(X87_TOP | X87_C1);
	x87.status |= FIELD_PREP(X87_TOP, top) | (raised & X87_EXCEPTIONS);

	/* The stack is full, or an exception is due. */
	if ((x87.in_use & BIT(top)) || (x87.status & ~x87.control & X87_EXCEPTIONS))
		lwfp_sgx_give_up(cpu);

	x87.in_use |= BIT(top);
	x87.ip = cpu->regs.ip;
	x87.stack[0] = *value;
	features |= XFEATURE_MASK_FP;
	write_ssa(cpu, XSAVE_ADDR(cpu, i387.cwd), &x87, head);
	write_ssa(cpu, XSAVE_ADDR(cpu, i387.st_space), x87.stack, sizeof(x87.stack));
	write_ssa(cpu, XSAVE_ADDR(cpu, header.xfeatures), &features, sizeof(features));
}

/* Only the CPU can do this instruction in this state. */
void lwfp_sgx_give_up(struct lwfp_sgx_cpu *cpu)
{
	if (!cpu->err)
		cpu->err = -EOPNOTSUPP;
}

void lwfp_sgx_fault(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_fault fault)
{
	if (cpu->err)
		return;
	cpu->err = -EFAULT;
	cpu->fault = fault;
}

/* Tell the enclave's own handler, if it asked, what the CPU would have told it. */
static void write_exit_info(struct lwfp_sgx_cpu *cpu)
{
	const u64 exinfo[] = { cpu->fault.addr, cpu->fault.error_code };
	u32 exitinfo = SGX_EXITINFO(SGX_EXIT_HARDWARE, cpu->fault.vector);
	struct sgx_debug_info info;

	cpu->err = 0;
	sgx_debug_describe(cpu->encl, &info);
	if (cpu->fault.vector != X86_TRAP_UD) {
		if (info.reports_faults)
			write_ssa(cpu, gpr_addr(cpu, 0) - sizeof(exinfo), exinfo, sizeof(exinfo));
		else
			exitinfo = 0;
	}
	write_ssa(cpu, gpr_addr(cpu, SGX_GPR_EXITINFO), &exitinfo, sizeof(exitinfo));
}

/* Turn this exit into the fault that the emulated instruction came to. */
void lwfp_sgx_raise_fault(struct lwfp_sgx_cpu *cpu, struct pt_regs *host)
{
	const struct lwfp_sgx_fault *fault = &cpu->fault;
	unsigned long page = fault->addr & PAGE_MASK;

	write_exit_info(cpu);
	if (fixup_vdso_exception(host, fault->vector, fault->error_code, page))
		return;

	current->thread.trap_nr = fault->vector;
	current->thread.error_code = fault->error_code;
	if (fault->vector == X86_TRAP_PF)
		current->thread.cr2 = page;
	force_sig_fault(fault->signal, fault->code,
			(void __user *)(fault->vector == X86_TRAP_UD ? host->ip : page));
}
