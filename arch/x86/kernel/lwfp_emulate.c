// SPDX-License-Identifier: GPL-2.0
/*
 * Emulate the branches that lwfp_decode.c picks out; the rest is in asm/lwfp.h.
 *
 * Nothing here raises a signal. An instruction that would fault is left undone,
 * and is then run in a slot, so that the fault is the CPU's own.
 */
#include <linux/sched.h>
#include <asm/fpu/api.h>
#include <asm/msr.h>
#include <asm/shstk.h>

#include "lwfp_insn.h"

#define GPR(name)	offsetof(struct pt_regs, name)

const u8 lwfp_gpr_offset[16] = {
	GPR(ax), GPR(cx), GPR(dx), GPR(bx), GPR(sp), GPR(bp), GPR(si), GPR(di),
	GPR(r8), GPR(r9), GPR(r10), GPR(r11), GPR(r12), GPR(r13), GPR(r14), GPR(r15),
};

unsigned long lwfp_operand_offset(const struct lwfp_insn *insn, struct pt_regs *regs)
{
	const struct lwfp_operand *rm = &insn->rm;
	unsigned long offset = rm->disp;

	if (rm->base == LWFP_REG_IP)
		offset += regs->ip + insn->len;
	else if (rm->base != LWFP_REG_NONE)
		offset += *lwfp_gpr(regs, rm->base);
	if (rm->index != LWFP_REG_NONE)
		offset += *lwfp_gpr(regs, rm->index) << rm->shift;
	return rm->addr32 ? (u32)offset : offset;
}

bool lwfp_condition(unsigned long flags, unsigned int cc)
{
	/* Bit 1 of the flags is always set, so it is free to mean "less". */
	static const u16 any_of[] = {
		X86_EFLAGS_OF, X86_EFLAGS_CF, X86_EFLAGS_ZF, X86_EFLAGS_CF | X86_EFLAGS_ZF,
		X86_EFLAGS_SF, X86_EFLAGS_PF, X86_EFLAGS_FIXED, X86_EFLAGS_FIXED | X86_EFLAGS_ZF,
	};

	if (!(flags & X86_EFLAGS_SF) == !(flags & X86_EFLAGS_OF))
		flags &= ~X86_EFLAGS_FIXED;
	else
		flags |= X86_EFLAGS_FIXED;
	return !!(flags & any_of[cc >> 1]) != (cc & 1);
}

/* loopne, loope, loop and jrcxz, in the order of their opcodes. */
static bool loop_taken(const struct lwfp_insn *insn, struct pt_regs *regs)
{
	unsigned long mask = insn->rm.addr32 ? U32_MAX : U64_MAX;

	if (insn->reg == 3)
		return !(regs->cx & mask);
	regs->cx = (regs->cx - 1) & mask;
	return regs->cx && (insn->reg == 2 || insn->reg == !!(regs->flags & X86_EFLAGS_ZF));
}

static bool push_shadow_stack(unsigned long value)
{
#ifdef CONFIG_X86_USER_SHADOW_STACK
	u64 ssp;

	fpregs_lock_and_load();
	rdmsrq(MSR_IA32_PL3_SSP, ssp);
	fpregs_unlock();

	ssp -= sizeof(u64);
	if (!access_ok((u64 __user *)ssp, sizeof(u64)) ||
	    write_user_shstk_64((u64 __user *)ssp, value))
		return false;

	fpregs_lock_and_load();
	wrmsrq(MSR_IA32_PL3_SSP, ssp);
	fpregs_unlock();
#endif
	return true;
}

static bool indirect_target(const struct lwfp_insn *insn, struct pt_regs *regs,
			    unsigned long *target)
{
	unsigned long addr;

	if (!insn->rm.in_memory) {
		*target = *lwfp_gpr(regs, insn->rm.base);
		return true;
	}

	addr = lwfp_operand_offset(insn, regs);
	if (insn->rm.fs || insn->rm.gs)
		addr += arch_lwfp_segment_base(!insn->rm.fs);
	return !get_user(*target, (unsigned long __user *)addr);
}

static bool emulate_call(const struct lwfp_insn *insn, struct pt_regs *regs, bool may_sleep)
{
	unsigned long next = regs->ip + insn->len, target = next + insn->rm.disp;
	bool shadow = shstk_is_enabled();

	/* Its pointer is FPU state, which cannot be reached with interrupts off. */
	if (shadow && !may_sleep)
		return false;
	if (insn->action == LWFP_EMULATE_CALL_INDIRECT &&
	    (!indirect_target(insn, regs, &target) ||
	     !__is_canonical_address(target, __VIRTUAL_MASK_SHIFT + 1)))
		return false;
	if (!lwfp_store_below_sp(regs, next))
		return false;
	/* A call to the next instruction only reads %rip, and CET knows it. */
	if (shadow && (insn->action != LWFP_EMULATE_CALL || insn->rm.disp) &&
	    !push_shadow_stack(next))
		return false;

	regs->sp -= sizeof(long);
	regs->ip = target;
	regs->flags &= ~X86_EFLAGS_RF;
	return true;
}

bool lwfp_emulate_branch(const struct lwfp_insn *insn, struct pt_regs *regs, bool may_sleep)
{
	unsigned long next = regs->ip + insn->len;

	switch (insn->action) {
	case LWFP_EMULATE_JMP:
		next += insn->rm.disp;
		break;
	case LWFP_EMULATE_JCC:
		if (lwfp_condition(regs->flags, insn->reg))
			next += insn->rm.disp;
		break;
	case LWFP_EMULATE_LOOP:
		if (loop_taken(insn, regs))
			next += insn->rm.disp;
		break;
	case LWFP_EMULATE_CALL:
	case LWFP_EMULATE_CALL_INDIRECT:
		return emulate_call(insn, regs, may_sleep);
	default:
		return false;
	}

	regs->ip = next;
	regs->flags &= ~X86_EFLAGS_RF;
	return true;
}
