// SPDX-License-Identifier: GPL-2.0
/*
 * Filters: postfix expressions over a thread's registers. They have no branches,
 * so checking operands and stack depth once makes them safe to run anywhere.
 */
#include <linux/slab.h>

#include "filter.h"

static struct lwfp_program *program_alloc(u32 nr)
{
	struct lwfp_program *program = kzalloc(struct_size(program, insns, nr), GFP_KERNEL_ACCOUNT);

	if (program)
		program->nr = nr;
	return program;
}

/* The result has not been verified. */
struct lwfp_program *lwfp_program_from_user(const struct lwfp_filter *request)
{
	struct lwfp_program *program;

	if (request->nr > LWFP_FILTER_MAX_INSNS)
		return ERR_PTR(-E2BIG);
	program = program_alloc(request->nr);
	if (!program)
		return ERR_PTR(-ENOMEM);
	if (copy_from_user(program->insns, u64_to_user_ptr(request->insns),
			   flex_array_size(program, insns, program->nr))) {
		kfree(program);
		return ERR_PTR(-EFAULT);
	}
	return program;
}

void lwfp_program_free(struct lwfp_program *program)
{
	if (program)
		kfree_rcu(program, rcu);
}

/* How many values a filter's instruction pops, or -EINVAL. Each then pushes one. */
int lwfp_filter_operands(const struct lwfp_filter_insn *insn)
{
	u64 imm = insn->imm;

	if (insn->reserved)
		return -EINVAL;

	switch (insn->op) {
	case LWFP_OP_CONST:
		return 0;
	case LWFP_OP_REG:
		return imm < 64 && (LWFP_FILTER_REGS & BIT_ULL(imm)) ? 0 : -EINVAL;
	case LWFP_OP_ZEXT:
	case LWFP_OP_SEXT:
		return imm == 8 || imm == 16 || imm == 32 ? 1 : -EINVAL;
	case LWFP_OP_NEG ... LWFP_OP_LNOT:
		return imm ? -EINVAL : 1;
	case LWFP_OP_ADD ... LWFP_OP_SGE:
		return imm ? -EINVAL : 2;
	}
	return -EINVAL;
}

static int verify(const struct lwfp_program *filter)
{
	int depth = 0;

	for (u32 i = 0; i < filter->nr; i++) {
		int pops = lwfp_filter_operands(&filter->insns[i]);

		if (pops < 0 || pops > depth)
			return -EINVAL;
		depth += 1 - pops;
		if (depth > LWFP_FILTER_MAX_DEPTH)
			return -E2BIG;
	}
	return depth == 1 ? 0 : -EINVAL;
}

/* Returns @filter, or frees it and returns what is wrong with it. */
static struct lwfp_program *verified(struct lwfp_program *filter)
{
	int err = verify(filter);

	if (!err)
		return filter;
	kfree(filter);
	return ERR_PTR(err);
}

struct lwfp_program *lwfp_filter_load(const struct lwfp_filter *request)
{
	struct lwfp_program *filter = lwfp_program_from_user(request);

	return IS_ERR(filter) ? filter : verified(filter);
}

/* The one comparison that fits in a perf_event_attr. */
struct lwfp_program *lwfp_filter_compare(u32 reg, u64 mask, enum lwfp_cmp cmp, u64 value)
{
	const struct lwfp_filter_insn insns[] = {
		{ .op = LWFP_OP_REG, .imm = reg },
		{ .op = LWFP_OP_CONST, .imm = mask ?: U64_MAX },
		{ .op = LWFP_OP_AND },
		{ .op = LWFP_OP_CONST, .imm = value },
		{ .op = LWFP_OP_EQ + (cmp - LWFP_CMP_EQ) },
	};
	struct lwfp_program *filter;

	if (cmp > LWFP_CMP_GE)
		return ERR_PTR(-EINVAL);
	filter = program_alloc(ARRAY_SIZE(insns));
	if (!filter)
		return ERR_PTR(-ENOMEM);
	memcpy(filter->insns, insns, sizeof(insns));
	return verified(filter);
}

bool lwfp_filter_run(const struct lwfp_program *filter, struct pt_regs *regs)
{
	struct lwfp_machine m;

	lwfp_machine_reset(&m);
	for (u32 i = 0; i < filter->nr; i++)
		lwfp_compute(&m, &filter->insns[i], regs);
	return m.top;
}
