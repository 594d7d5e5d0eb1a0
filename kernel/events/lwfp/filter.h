/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_FILTER_H
#define _LWFP_FILTER_H

#include "types.h"

/* A filter or a site's program. Owned by one set, and freed by RCU. */
struct lwfp_program {
	struct rcu_head rcu;
	u32 nr_values;		/* that it emits */
	bool has_marks;
	u32 nr;
	struct lwfp_filter_insn insns[] __counted_by(nr);
};

struct lwfp_program *lwfp_program_from_user(const struct lwfp_filter *request);
void lwfp_program_free(struct lwfp_program *program);
int lwfp_filter_operands(const struct lwfp_filter_insn *insn);

struct lwfp_program *lwfp_filter_load(const struct lwfp_filter *request);
struct lwfp_program *lwfp_filter_compare(u32 reg, u64 mask, enum lwfp_cmp cmp, u64 value);
bool lwfp_filter_run(const struct lwfp_program *filter, struct pt_regs *regs);

/* The stack machine, which program.c extends. */
struct lwfp_machine {
	u64 top;
	unsigned int depth;
	/* Bit n: the value n below the top depends on memory that could not be read. */
	u64 unknown;
	u64 below[LWFP_FILTER_MAX_DEPTH];
};

static __always_inline void lwfp_machine_reset(struct lwfp_machine *m)
{
	m->top = 0;
	m->depth = 0;
	m->unknown = 0;
}

/* Verified code stays inside the array. The modulo is for mispredicted paths. */
static __always_inline void lwfp_push(struct lwfp_machine *m, u64 value)
{
	m->below[m->depth++ % LWFP_FILTER_MAX_DEPTH] = m->top;
	m->top = value;
	m->unknown <<= 1;
}

static __always_inline u64 lwfp_pop_second(struct lwfp_machine *m)
{
	return m->below[--m->depth % LWFP_FILTER_MAX_DEPTH];
}

static inline u64 lwfp_unary(const struct lwfp_filter_insn *insn, u64 a)
{
	switch (insn->op) {
	case LWFP_OP_ZEXT:
		return a & (BIT_ULL(insn->imm) - 1);
	case LWFP_OP_SEXT:
		return sign_extend64(a, insn->imm - 1);
	case LWFP_OP_NEG:
		return -a;
	case LWFP_OP_NOT:
		return ~a;
	default:
		return !a;
	}
}

static inline u64 lwfp_binary(u32 op, u64 a, u64 b)
{
	switch (op) {
	case LWFP_OP_ADD:
		return a + b;
	case LWFP_OP_SUB:
		return a - b;
	case LWFP_OP_MUL:
		return a * b;
	case LWFP_OP_AND:
		return a & b;
	case LWFP_OP_OR:
		return a | b;
	case LWFP_OP_XOR:
		return a ^ b;
	case LWFP_OP_SHL:
		return a << (b & 63);
	case LWFP_OP_SHR:
		return a >> (b & 63);
	case LWFP_OP_SAR:
		return (s64)a >> (b & 63);
	case LWFP_OP_LAND:
		return a && b;
	case LWFP_OP_LOR:
		return a || b;
	case LWFP_OP_EQ:
		return a == b;
	case LWFP_OP_NE:
		return a != b;
	case LWFP_OP_LT:
		return a < b;
	case LWFP_OP_LE:
		return a <= b;
	case LWFP_OP_GT:
		return a > b;
	case LWFP_OP_GE:
		return a >= b;
	case LWFP_OP_SLT:
		return (s64)a < (s64)b;
	case LWFP_OP_SLE:
		return (s64)a <= (s64)b;
	case LWFP_OP_SGT:
		return (s64)a > (s64)b;
	default:
		return (s64)a >= (s64)b;
	}
}

/* "p && *p" is known to be false when p is null. */
static inline u64 lwfp_unknown_after(u32 op, u64 unknown, u64 left)
{
	bool decided = !(unknown & 2) && op == (left ? LWFP_OP_LOR : LWFP_OP_LAND);

	return unknown >> 1 | (decided ? 0 : unknown & 1);
}

/* Carry out one of the operations that a filter may have. */
static __always_inline void lwfp_compute(struct lwfp_machine *m,
					 const struct lwfp_filter_insn *insn, struct pt_regs *regs)
{
	u64 left;

	if (insn->op <= LWFP_OP_REG) {
		lwfp_push(m, insn->op == LWFP_OP_REG ? arch_lwfp_reg(regs, insn->imm) : insn->imm);
	} else if (insn->op <= LWFP_OP_LNOT) {
		m->top = lwfp_unary(insn, m->top);
	} else {
		left = lwfp_pop_second(m);
		if (unlikely(m->unknown))
			m->unknown = lwfp_unknown_after(insn->op, m->unknown, left);
		m->top = lwfp_binary(insn->op, left, m->top);
	}
}

#endif /* _LWFP_FILTER_H */
