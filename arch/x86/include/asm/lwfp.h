/* SPDX-License-Identifier: GPL-2.0 */
/* What LWFP needs of an architecture: decoding, emulation and slots. */
#ifndef _ASM_X86_LWFP_H
#define _ASM_X86_LWFP_H

#include <linux/nospec.h>
#include <linux/perf_regs.h>
#include <linux/string.h>
#include <linux/uaccess.h>
#include <linux/unaligned.h>
#include <asm/ptrace.h>
#include <asm/uprobes.h>

struct mm_struct;

#define LWFP_BREAKPOINT		0xcc
#define LWFP_MAX_INSN		15

/* The registers that a filter may read; pt_regs has no data segments. */
#define LWFP_FILTER_REGS	(GENMASK_ULL(PERF_REG_X86_FLAGS, PERF_REG_X86_AX) | \
				 GENMASK_ULL(PERF_REG_X86_R15, PERF_REG_X86_R8))

#define LWFP_NR_VECTOR_REGS	16
#define LWFP_NR_SEGMENTS	2

/* How a displaced instruction is carried out. */
enum lwfp_action {
	LWFP_RUN_IN_SLOT,
	LWFP_RUN_SYSCALL,	/* in a slot too, which then corrects %rcx */
	LWFP_EMULATE_NOP,
	LWFP_EMULATE_PUSH,
	LWFP_EMULATE_MOV32,
	LWFP_EMULATE_MOV64,
	LWFP_EMULATE_JMP,
	LWFP_EMULATE_JCC,
	LWFP_EMULATE_LOOP,
	LWFP_EMULATE_CALL,
	LWFP_EMULATE_CALL_INDIRECT,
};

#define LWFP_REG_NONE		0x10
#define LWFP_REG_IP		0x11

/* The r/m half of a ModRM byte. Registers have their hardware numbers. */
struct lwfp_operand {
	s32 disp;
	u8 base;
	u8 index;
	u8 shift;
	u8 in_memory	: 1;
	u8 addr32	: 1;
	u8 fs		: 1;
	u8 gs		: 1;
};

/**
 * struct lwfp_insn - a decoded instruction, valid at any address
 * @code:	its bytes as they were without a breakpoint, then those after it
 * @len:	how many are its own
 * @rm:		its register or memory operand; a branch's target is relative
 *		to LWFP_REG_IP
 * @action:	enum lwfp_action
 * @reg:	its other register, or a branch's condition
 * @disp_at:	where @code has a displacement from %rip, or zero
 * @opcode_end:	the length of its prefixes and opcode
 */
struct lwfp_insn {
	u8 code[LWFP_MAX_INSN];
	u8 len;
	struct lwfp_operand rm;
	u8 action;
	u8 reg;
	u8 disp_at;
	u8 opcode_end;
};

/* A displaced instruction as the program runs it, and where it came from. */
struct lwfp_slot {
	u8 code[22];
	u8 is_syscall;
	u8 len;
	u64 next;
};

/**
 * struct lwfp_match - how far some code is a copy of other code
 * @bytes:	those after the first that are the same, up to the first return or
 *		jump, leaving out displacements that a copy may have relocated
 * @breakpoints: a bit for each instruction that starts with one in the copy
 * @first_len:	the length of the first instruction
 * @ends:	that return or jump was reached
 */
struct lwfp_match {
	int bytes;
	u16 breakpoints;
	u8 first_len;
	bool ends;
};

int arch_lwfp_decode(struct lwfp_insn *insn, const u8 *code, int avail);
void arch_lwfp_decode_marker(struct lwfp_insn *insn);
bool arch_lwfp_match(const u8 *original, const u8 *copy, struct lwfp_match *match);
bool lwfp_emulate_branch(const struct lwfp_insn *insn, struct pt_regs *regs, bool may_sleep);

bool arch_lwfp_supports(struct mm_struct *mm);
void arch_lwfp_slot_reach(const struct lwfp_insn *insn, unsigned long addr,
			  unsigned long *low, unsigned long *high);
void arch_lwfp_fill_slot(struct lwfp_slot *slot, unsigned long slot_addr,
			 const struct lwfp_insn *insn, unsigned long addr);
bool arch_lwfp_leave_slot(const struct lwfp_slot *slot, struct pt_regs *regs);
void arch_lwfp_report_step(struct pt_regs *regs);
void arch_lwfp_sync_core(void *unused);

u64 arch_lwfp_vector_reg(unsigned int nr);
u64 arch_lwfp_segment_base(unsigned int nr);

static inline bool arch_lwfp_is_emulated(const struct lwfp_insn *insn)
{
	return insn->action >= LWFP_EMULATE_NOP;
}

/* These are emulated out of line. */
static inline bool arch_lwfp_is_branch(const struct lwfp_insn *insn)
{
	return insn->action >= LWFP_EMULATE_JMP;
}

/* In a slot, such an instruction would push the slot's address. */
static inline bool arch_lwfp_is_call(const struct lwfp_insn *insn)
{
	return insn->action >= LWFP_EMULATE_CALL;
}

/* Could one have become the other by a patch to its operands? */
static inline bool arch_lwfp_same_opcode(const struct lwfp_insn *a,
					 const struct lwfp_insn *b)
{
	return a->len == b->len && !memcmp(a->code, b->code, a->opcode_end);
}

static inline unsigned long arch_lwfp_trap_addr(struct pt_regs *regs)
{
	return regs->ip - 1;
}

/* Can @byte be the last of an instruction that traps as ours does? "int $3" is one. */
static inline bool arch_lwfp_ends_trap(u8 byte)
{
	return byte == LWFP_BREAKPOINT || byte == 3;
}

/* Instructions are decoded for this mode alone. */
static inline bool arch_lwfp_native_mode(struct pt_regs *regs)
{
	return user_64bit_mode(regs);
}

/* @nr is one of LWFP_FILTER_REGS, except perhaps on a mispredicted path. */
static inline u64 arch_lwfp_reg(struct pt_regs *regs, u64 nr)
{
	return perf_reg_value(regs, array_index_nospec(nr, PERF_REG_X86_64_MAX));
}

static inline bool arch_lwfp_stepping(struct pt_regs *regs)
{
	return regs->flags & X86_EFLAGS_TF;
}

extern const u8 lwfp_gpr_offset[16];

static inline unsigned long *lwfp_gpr(struct pt_regs *regs, unsigned int nr)
{
	return (void *)regs + lwfp_gpr_offset[nr];
}

static __always_inline bool lwfp_store_below_sp(struct pt_regs *regs, unsigned long value)
{
	unsigned long __user *top = (unsigned long __user *)regs->sp - 1;

	/* Alignment checking does not apply to the kernel's accesses. */
	if (unlikely(regs->flags & X86_EFLAGS_AC) && !IS_ALIGNED(regs->sp, sizeof(long)))
		return false;

	top = masked_user_access_begin(top);
	unsafe_put_user(value, top, fault);
	user_write_access_end();
	return true;
fault:
	user_write_access_end();
	return false;
}

/**
 * arch_lwfp_emulate() - carry out the instruction at regs->ip
 * @insn:	that instruction
 * @regs:	the user's registers
 * @may_sleep:	false if the caller has interrupts and page faults disabled
 *
 * Return: false, with @regs as they were, if it could not be done.
 */
static __always_inline bool arch_lwfp_emulate(const struct lwfp_insn *insn, struct pt_regs *regs,
					      bool may_sleep)
{
	if (arch_lwfp_is_branch(insn))
		return lwfp_emulate_branch(insn, regs, may_sleep);

	if (insn->action == LWFP_EMULATE_PUSH) {
		if (!lwfp_store_below_sp(regs, *lwfp_gpr(regs, insn->reg)))
			return false;
		regs->sp -= sizeof(long);
	} else if (insn->action != LWFP_EMULATE_NOP) {
		unsigned long value = *lwfp_gpr(regs, insn->rm.base);

		if (insn->action == LWFP_EMULATE_MOV32)
			value = (u32)value;
		*lwfp_gpr(regs, insn->reg) = value;
	}
	regs->ip += insn->len;
	regs->flags &= ~X86_EFLAGS_RF;
	return true;
}

#define lwfp_compare_at(type, user, code, label) ({				\
	type __now;								\
										\
	unsafe_get_user(__now, (const type __user *)(user), label);		\
	__now == get_unaligned((const type *)(code));				\
})

#define lwfp_compare_ends(type, user, code, len, label) ({			\
	unsigned int __at = (len) - sizeof(type);				\
										\
	lwfp_compare_at(type, user, code, label) &&				\
	lwfp_compare_at(type, (user) + __at, (code) + __at, label);		\
})

/*
 * Is the rest of the instruction still behind the breakpoint that we have just
 * hit? Reads no byte past its end, where the mapping may stop. The caller has
 * disabled page faults, and an unreadable byte counts as a change.
 */
static __always_inline bool arch_lwfp_unchanged(const struct lwfp_insn *insn,
						unsigned long addr)
{
	const u8 __user *user = (const u8 __user *)addr + 1;
	unsigned int len = insn->len - 1;
	const u8 *code = insn->code + 1;
	bool same;

	if (!len)
		return true;
	user = masked_user_access_begin(user);
	if (len == 1)
		same = lwfp_compare_at(u8, user, code, fault);
	else if (len == 2)
		same = lwfp_compare_at(u16, user, code, fault);
	else if (len < 4)
		same = lwfp_compare_ends(u16, user, code, len, fault);
	else if (len < 8)
		same = lwfp_compare_ends(u32, user, code, len, fault);
	else
		same = lwfp_compare_ends(u64, user, code, len, fault);
	user_read_access_end();
	return same;
fault:
	user_read_access_end();
	return false;
}

#endif /* _ASM_X86_LWFP_H */
