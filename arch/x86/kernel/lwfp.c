// SPDX-License-Identifier: GPL-2.0
/*
 * Running displaced instructions out of line. A slot holds one and a jump
 * through slot->next, which needs no register and no stack, so the red zone and
 * a shadow stack are left alone.
 */
#include <linux/mm_types.h>
#include <linux/sched.h>
#include <linux/signal.h>
#include <linux/sizes.h>
#include <asm/debugreg.h>
#include <asm/lwfp.h>
#include <asm/sync_core.h>

/* What a 32-bit displacement spans, less room for the instruction's length. */
#define DISP32_REACH	(SZ_2G - PAGE_SIZE)

bool arch_lwfp_supports(struct mm_struct *mm)
{
	return !test_bit(MM_CONTEXT_UPROBE_IA32, &mm->context.flags);
}

/* With the address-size prefix a displacement wraps, so it reaches anywhere. */
static bool must_stay_near(const struct lwfp_insn *insn)
{
	return insn->disp_at && !(insn->rm.in_memory && insn->rm.addr32);
}

/* Narrow [@low, @high) to where the slot of @insn, now at @addr, can be. */
void arch_lwfp_slot_reach(const struct lwfp_insn *insn, unsigned long addr,
			  unsigned long *low, unsigned long *high)
{
	long target = addr + insn->len + insn->rm.disp;

	if (!must_stay_near(insn))
		return;
	*low = max_t(long, *low, target - DISP32_REACH);
	*high = clamp_t(long, target + DISP32_REACH, 0, *high);
}

/* Append an instruction whose operand is slot->next. */
static u8 *emit_with_next(struct lwfp_slot *slot, u8 *at, const char *opcode)
{
	size_t len = strlen(opcode);
	u8 *end = at + len + sizeof(s32);

	memcpy(at, opcode, len);
	put_unaligned_le32((u8 *)&slot->next - end, at + len);
	return end;
}

void arch_lwfp_fill_slot(struct lwfp_slot *slot, unsigned long slot_addr,
			 const struct lwfp_insn *insn, unsigned long addr)
{
	u8 *at = slot->code + insn->len;

	memset(slot->code, LWFP_BREAKPOINT, sizeof(slot->code));
	memcpy(slot->code, insn->code, insn->len);
	if (insn->disp_at)
		put_unaligned_le32(insn->rm.disp + addr - slot_addr, slot->code + insn->disp_at);

	slot->len = insn->len;
	slot->next = addr + insn->len;
	slot->is_syscall = insn->action == LWFP_RUN_SYSCALL;
	if (slot->is_syscall)
		at = emit_with_next(slot, at, "\x48\x8b\x0d");	/* mov next(%rip), %rcx */
	emit_with_next(slot, at, "\xff\x25");			/* jmp *next(%rip) */
}

/*
 * Move a thread from @slot to the same point of the program's own code.
 * Returns true if the instruction is yet to complete, or may be restarted.
 */
bool arch_lwfp_leave_slot(const struct lwfp_slot *slot, struct pt_regs *regs)
{
	if (IS_ALIGNED(regs->ip, sizeof(*slot))) {
		regs->ip = slot->next - slot->len;
		return true;
	}

	regs->ip = slot->next;
	if (slot->is_syscall)
		regs->cx = slot->next;
	return slot->is_syscall;
}

/* The trap that the CPU would have raised after an instruction that we emulated. */
void arch_lwfp_report_step(struct pt_regs *regs)
{
	current->thread.virtual_dr6 = DR_STEP;
	send_sigtrap(regs, 0, TRAP_TRACE);
}

/*
 * Run by an IPI after code has been patched. The return from the interrupt cannot be
 * relied on to serialize, since FRED's ERETU does not.
 */
void arch_lwfp_sync_core(void *unused)
{
	sync_core();
}
