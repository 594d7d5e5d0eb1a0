// SPDX-License-Identifier: GPL-2.0
/*
 * Sits between the processor and the kernel's handlers, where microcode would.
 * It sees every #UD, since ENCLU is one, every page fault and every event in
 * enclave mode. It hands the kernel the event that hardware would have, if any.
 * Interrupts stay off and no exit work runs: work that comes due brings an
 * interrupt with it.
 */

#include <linux/entry-common.h>
#include <asm/debugreg.h>
#include <asm/enclu.h>
#include <asm/fpu/api.h>
#include <asm/insn.h>
#include <asm/kvm_para.h>
#include <asm/traps.h>

#include "model.h"

#define OPCODE_INT_N	0xcd
#define INT_N_SIZE	2
#define INT3_SIZE	1

/* Returns 1 or 0, or -EAGAIN if the code was unmapped after it was fetched. */
static int code_is(unsigned long address, const u8 *code, size_t size)
{
	u8 byte;

	for (size_t i = 0; i < size; i++) {
		if (!sgx_model_peek(address + i, &byte))
			return -EAGAIN;
		if (byte != code[i])
			return 0;
	}

	return 1;
}

/* The model has run an instruction in the processor's place. */
static void retire(struct pt_regs *regs, struct sgx_model_event *event)
{
	bool masked = __this_cpu_read(sgx_model_inside) && !sgx_model_opted_in();

	regs->flags &= ~X86_EFLAGS_RF;
	sgx_model_raise(event, (regs->flags & X86_EFLAGS_TF) && !masked ? X86_TRAP_DB :
									 SGX_MODEL_NO_EVENT);
}

/* The leaves that stay in the enclave. */
static bool run_inner_leaf(struct pt_regs *regs, struct sgx_model_event *fault)
{
	guard(raw_spinlock)(&sgx_model_lock);

	switch ((u32)regs->ax) {
	case EREPORT:
		return sgx_model_ereport(regs, fault);
	case EGETKEY:
		return sgx_model_egetkey(regs, fault);
	case EACCEPT:
		return sgx_model_eaccept(regs, fault);
	case EMODPE:
		return sgx_model_emodpe(regs, fault);
	case EACCEPTCOPY:
		return sgx_model_eacceptcopy(regs, fault);
	case EDECCSSA:
		return sgx_model_edeccssa(fault);
	default:
		sgx_model_raise(fault, X86_TRAP_GP);
		return false;
	}
}

static void run_enclu(struct pt_regs *regs, struct sgx_model_event *event)
{
	bool inside = __this_cpu_read(sgx_model_inside);
	u32 leaf = regs->ax;

	if (!inside && (leaf == EENTER || leaf == ERESUME)) {
		sgx_model_enter(regs, event);
	} else if (!inside) {
		sgx_model_raise(event, X86_TRAP_GP);
	} else if (leaf == EEXIT && regs->bx < TASK_SIZE_MAX) {
		sgx_model_exit(regs);
		retire(regs, event);
	} else if (run_inner_leaf(regs, event)) {
		regs->ip += ENCLU_SIZE;
		retire(regs, event);
	}
}

/* Returns false if the instruction is no ENCLU. */
static bool invalid_opcode(struct pt_regs *regs, struct sgx_model_event *event)
{
	static const u8 enclu[ENCLU_SIZE] = { 0x0f, 0x01, 0xd7 };
	int found = user_64bit_mode(regs) ? code_is(regs->ip, enclu, sizeof(enclu)) : 0;

	if (found < 0)
		sgx_model_raise(event, SGX_MODEL_NO_EVENT);
	else if (found)
		run_enclu(regs, event);
	return found;
}

/* INT3 and INT n have trapped, but in an enclave they are faults. */
static void software_interrupt(struct pt_regs *regs, struct sgx_model_event *event)
{
	const u8 int_n[INT_N_SIZE] = { OPCODE_INT_N, event->vector };

	if (event->vector != X86_TRAP_BP || code_is(regs->ip - INT_N_SIZE, int_n, INT_N_SIZE) > 0) {
		regs->ip -= INT_N_SIZE;
		sgx_model_raise(event, X86_TRAP_UD);
		return;
	}

	regs->ip -= INT3_SIZE;
	if (!sgx_model_opted_in())
		sgx_model_raise(event, X86_TRAP_UD);
}

/* Is this an instruction that an enclave may not hold at all? */
static bool is_illegal(const struct insn *insn)
{
	switch (insn->opcode.bytes[0]) {
	case 0x6c ... 0x6f:	/* INS, OUTS */
	case 0xe4 ... 0xe7:	/* IN, OUT */
	case 0xec ... 0xef:
	case OPCODE_INT_N:
		return true;
	case 0x0f:		/* RDPMC, SYSENTER */
		return insn->opcode.bytes[1] == 0x33 || insn->opcode.bytes[1] == 0x34;
	default:
		return false;
	}
}

static bool is_on_enclave_page(const struct sgx_model_event *event)
{
	return event->vector == X86_TRAP_PF && (event->error_code & X86_PF_PROT) &&
	       sgx_model_in_range(event->address);
}

/* #UD or #GP, for an instruction that a processor with SGX treats otherwise. */
static void refused_instruction(struct pt_regs *regs, struct sgx_model_event *event)
{
	u8 code[MAX_INSN_SIZE];
	struct insn insn;

	if (!sgx_model_fetch(regs->ip, &insn, code) || insn.vex_prefix.nbytes)
		return;

	if (is_illegal(&insn))
		sgx_model_raise(event, X86_TRAP_UD);
	else if (sgx_model_run_compacted(regs, &insn, event))
		retire(regs, event);
	else if (is_on_enclave_page(event))
		sgx_model_page_fault(event);
}

/* Without DBGOPTIN only data breakpoints outside the enclave, and INT1, fire. */
static void mask_debug_exception(struct pt_regs *regs, struct sgx_model_event *event)
{
	unsigned long causes = native_get_debugreg(6) ^ DR6_RESERVED;
	unsigned long control = native_get_debugreg(7) >> DR_CONTROL_SHIFT;

	if (!causes)
		return;

	causes &= ~DR_STEP;
	regs->flags &= ~X86_EFLAGS_TF;

	for (int i = 0; i < HBP_NUM; i++, control >>= DR_CONTROL_SIZE) {
		if (!(causes & (DR_TRAP0 << i)))
			continue;

		if ((control & DR_RW_READ) == DR_RW_EXECUTE)
			regs->flags |= X86_EFLAGS_RF;
		else if (!sgx_model_in_range(native_get_debugreg(i)))
			continue;
		causes &= ~(DR_TRAP0 << i);
	}

	native_set_debugreg(6, causes ^ DR6_RESERVED);
	if (!causes)
		sgx_model_raise(event, SGX_MODEL_NO_EVENT);
}

static void event_in_enclave(struct pt_regs *regs, struct sgx_model_event *event)
{
	switch (event->vector) {
	case X86_TRAP_UD:
		if (!sgx_model_in_range(regs->ip))
			sgx_model_raise(event, X86_TRAP_GP);
		else if (!invalid_opcode(regs, event))
			refused_instruction(regs, event);
		break;
	case X86_TRAP_BP:
	case X86_TRAP_OF:
		software_interrupt(regs, event);
		break;
	case X86_TRAP_GP:
		refused_instruction(regs, event);
		break;
	case X86_TRAP_PF:
		if (is_on_enclave_page(event))
			sgx_model_page_fault(event);
		break;
	case X86_TRAP_DB:
		if (!sgx_model_opted_in())
			mask_debug_exception(regs, event);
		break;
	}
}

static void handle_event(struct pt_regs *regs, struct sgx_model_event *event)
{
	if (__this_cpu_read(sgx_model_inside))
		event_in_enclave(regs, event);
	else if (event->vector == X86_TRAP_UD)
		invalid_opcode(regs, event);
	else if (user_64bit_mode(regs) &&
		 sgx_model_maps_epc(event->address, event->error_code & X86_PF_WRITE) &&
		 sgx_model_abort_access(regs, event))
		retire(regs, event);

	if (__this_cpu_read(sgx_model_inside) && event->vector != SGX_MODEL_NO_EVENT)
		sgx_model_aex(regs, event);
}

/* Enters the kernel's handler as the processor would have. */
static __always_inline void deliver(struct pt_regs *regs, const struct sgx_model_event *event)
{
	switch (event->vector) {
	case X86_TRAP_DB:
		native_set_debugreg(6, DR6_RESERVED | DR_STEP);
		noist_exc_debug(regs);
		break;
	case X86_TRAP_UD:
		exc_invalid_op(regs);
		break;
	case X86_TRAP_GP:
		exc_general_protection(regs, event->error_code);
		break;
	case X86_TRAP_PF:
		native_write_cr2(event->address);
		exc_page_fault(regs, event->error_code);
		break;
	}
}

/*
 * Called from the entry code, with any error code still in orig_ax. Returns
 * false if the handler for @vector is to run, and true to return from the event.
 */
__visible noinstr bool sgx_model_intercept(struct pt_regs *regs, int vector)
{
	unsigned long cr2 = native_read_cr2();
	struct sgx_model_event event = { vector, regs->orig_ax, cr2 };

	if (!user_mode(regs))
		return false;
	if (vector == X86_TRAP_PF && !(event.error_code & X86_PF_PK) &&
	    !raw_cpu_read(sgx_model_inside))
		return false;

	enter_from_user_mode(regs);
	instrumentation_begin();
	/* The crypto library would use the vector registers, and nothing would restore them. */
	__this_cpu_write(kernel_fpu_allowed, false);
	handle_event(regs, &event);
	__this_cpu_write(kernel_fpu_allowed, true);
	instrumentation_end();
	exit_to_user_mode();

	if (event.vector == vector && vector != X86_TRAP_PF)
		return false;

	regs->orig_ax = -1;
	/* KVM's asynchronous page fault has a token in CR2, low bits and all. */
	if (vector != X86_TRAP_PF || !kvm_handle_async_pf(regs, cr2))
		deliver(regs, &event);
	return true;
}

/* An NMI in the kernel leaves the exit to the event that it has interrupted. */
noinstr void sgx_model_nmi(struct pt_regs *regs)
{
	struct sgx_model_event event = { .vector = X86_TRAP_NMI };

	instrumentation_begin();
	if (user_mode(regs) && __this_cpu_read(sgx_model_inside))
		sgx_model_aex(regs, &event);
	instrumentation_end();
}
