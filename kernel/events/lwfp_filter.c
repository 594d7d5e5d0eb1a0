// SPDX-License-Identifier: GPL-2.0
/*
 * Conditions on registers. A program has no branches and reads no memory, so
 * checking its operands and its stack depth once makes it safe to run anywhere.
 */
#include <linux/slab.h>

#include "lwfp_internal.h"

/* Owned by one set, and freed a grace period after it is replaced. */
struct lwfp_program {
	struct rcu_head rcu;
	u32 nr;
	struct lwfp_filter_insn insns[] __counted_by(nr);
};

/* How many values an instruction pops, or -EINVAL. All of them push one. */
static int operands(const struct lwfp_filter_insn *insn)
{
	if (insn->reserved)
		return -EINVAL;

	switch (insn->op) {
	case LWFP_OP_CONST:
		return 0;
	case LWFP_OP_REG:
		return insn->imm < 64 && (LWFP_FILTER_REGS & BIT_ULL(insn->imm)) ? 0 : -EINVAL;
	case LWFP_OP_ZEXT:
	case LWFP_OP_SEXT:
		return insn->imm == 8 || insn->imm == 16 || insn->imm == 32 ? 1 : -EINVAL;
	case LWFP_OP_NEG ... LWFP_OP_LNOT:
		return insn->imm ? -EINVAL : 1;
	case LWFP_OP_ADD ... LWFP_OP_SGE:
		return insn->imm ? -EINVAL : 2;
	}
	return -EINVAL;
}

static int verify(const struct lwfp_program *program)
{
	int depth = 0;

	for (u32 i = 0; i < program->nr; i++) {
		int pops = operands(&program->insns[i]);

		if (pops < 0 || pops > depth)
			return -EINVAL;
		depth += 1 - pops;
		if (depth > LWFP_FILTER_MAX_DEPTH)
			return -E2BIG;
	}
	return depth == 1 ? 0 : -EINVAL;
}

static struct lwfp_program *program_create(const struct lwfp_filter_insn *insns, u32 nr)
{
	struct lwfp_program *program;
	int err;

	program = kmalloc(struct_size(program, insns, nr), GFP_KERNEL_ACCOUNT);
	if (!program)
		return ERR_PTR(-ENOMEM);
	program->nr = nr;
	memcpy(program->insns, insns, flex_array_size(program, insns, nr));

	err = verify(program);
	if (err) {
		kfree(program);
		return ERR_PTR(err);
	}
	return program;
}

struct lwfp_program *lwfp_program_load(const struct lwfp_filter_insn __user *insns, u32 nr)
{
	struct lwfp_filter_insn *copy;
	struct lwfp_program *program;

	if (nr > LWFP_FILTER_MAX_INSNS)
		return ERR_PTR(-E2BIG);
	copy = memdup_array_user(insns, nr, sizeof(*insns));
	if (IS_ERR(copy))
		return ERR_CAST(copy);
	program = program_create(copy, nr);
	kfree(copy);
	return program;
}

/* The one comparison that fits in a perf_event_attr. */
struct lwfp_program *lwfp_program_compare(u32 reg, u64 mask, enum lwfp_cmp cmp, u64 value)
{
	const struct lwfp_filter_insn insns[] = {
		{ .op = LWFP_OP_REG, .imm = reg },
		{ .op = LWFP_OP_CONST, .imm = mask ?: U64_MAX },
		{ .op = LWFP_OP_AND },
		{ .op = LWFP_OP_CONST, .imm = value },
		{ .op = LWFP_OP_EQ + (cmp - LWFP_CMP_EQ) },
	};

	if (cmp > LWFP_CMP_GE)
		return ERR_PTR(-EINVAL);
	return program_create(insns, ARRAY_SIZE(insns));
}

void lwfp_program_free(struct lwfp_program *program)
{
	if (program)
		kfree_rcu(program, rcu);
}

static u64 unary(const struct lwfp_filter_insn *insn, u64 a)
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

static u64 binary(u32 op, u64 a, u64 b)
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

bool lwfp_program_run(const struct lwfp_program *program, struct pt_regs *regs)
{
	const struct lwfp_filter_insn *insn = program->insns, *end = insn + program->nr;
	u64 stack[LWFP_FILTER_MAX_DEPTH], top = 0;
	unsigned int depth = 0;

	/* The modulus keeps a mispredicted path inside the array. */
	for (; insn < end; insn++) {
		if (insn->op <= LWFP_OP_REG) {
			stack[depth++ % LWFP_FILTER_MAX_DEPTH] = top;
			top = insn->op == LWFP_OP_REG ? arch_lwfp_reg(regs, insn->imm) : insn->imm;
		} else if (insn->op <= LWFP_OP_LNOT) {
			top = unary(insn, top);
		} else {
			top = binary(insn->op, stack[--depth % LWFP_FILTER_MAX_DEPTH], top);
		}
	}
	return top;
}
