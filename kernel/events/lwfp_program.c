// SPDX-License-Identifier: GPL-2.0
/*
 * Filters, and the programs that fetch a site's arguments. Neither has branches,
 * so checking operands and stack depth once makes them safe to run anywhere.
 */
#include <linux/slab.h>

#include "lwfp_internal.h"

/* Owned by one set, and freed a grace period after its last use. */
struct lwfp_program {
	struct rcu_head rcu;
	u32 nr_values;
	u32 nr;
	struct lwfp_filter_insn insns[] __counted_by(nr);
};

static bool ends_statement(const struct lwfp_filter_insn *insn)
{
	return insn->op >= LWFP_OP_REQUIRE;
}

/* How many values an instruction pops, or -EINVAL. All push one, or end a statement. */
static int operands(const struct lwfp_filter_insn *insn)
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
	case LWFP_OP_REQUIRE:
	case LWFP_OP_EMIT:
		return imm ? -EINVAL : 1;
	case LWFP_OP_ADD ... LWFP_OP_SGE:
		return imm ? -EINVAL : 2;
	case LWFP_OP_LOAD:
		return is_power_of_2(imm) && imm <= sizeof(u64) ? 1 : -EINVAL;
	case LWFP_OP_VECTOR:
		return imm < LWFP_NR_VECTOR_REGS ? 0 : -EINVAL;
	case LWFP_OP_SEGMENT:
		return imm < LWFP_NR_SEGMENTS ? 0 : -EINVAL;
	case LWFP_OP_EMIT_STRING:
		return imm ? 1 : -EINVAL;
	case LWFP_OP_EMIT_BYTES:
		return imm ? 2 : -EINVAL;
	}
	return -EINVAL;
}

static int verify(struct lwfp_program *program, bool for_site)
{
	size_t record_size = sizeof(struct lwfp_hit);
	int depth = 0;

	for (u32 i = 0; i < program->nr; i++) {
		const struct lwfp_filter_insn *insn = &program->insns[i];
		int pops = operands(insn);

		if (pops < 0 || pops > depth || (!for_site && insn->op > LWFP_OP_SGE))
			return -EINVAL;
		depth += !ends_statement(insn) - pops;
		if (ends_statement(insn) && depth)
			return -EINVAL;
		if (insn->op >= LWFP_OP_EMIT) {
			program->nr_values++;
			record_size += sizeof(u64) + min_t(u64, insn->imm, LWFP_MAX_HIT_SIZE);
		}
		if (depth > LWFP_FILTER_MAX_DEPTH || program->nr_values > LWFP_MAX_VALUES ||
		    record_size > LWFP_MAX_HIT_SIZE)
			return -E2BIG;
	}
	return depth == !for_site ? 0 : -EINVAL;
}

static struct lwfp_program *program_create(const struct lwfp_filter_insn *insns, u32 nr,
					   bool for_site)
{
	struct lwfp_program *program;
	int err;

	program = kzalloc(struct_size(program, insns, nr), GFP_KERNEL_ACCOUNT);
	if (!program)
		return ERR_PTR(-ENOMEM);
	program->nr = nr;
	memcpy(program->insns, insns, flex_array_size(program, insns, nr));

	err = verify(program, for_site);
	if (err) {
		kfree(program);
		return ERR_PTR(err);
	}
	return program;
}

struct lwfp_program *lwfp_program_load(const struct lwfp_filter *request, bool for_site)
{
	struct lwfp_filter_insn *copy;
	struct lwfp_program *program;

	if (request->nr > LWFP_FILTER_MAX_INSNS)
		return ERR_PTR(-E2BIG);
	copy = memdup_array_user(u64_to_user_ptr(request->insns), request->nr, sizeof(*copy));
	if (IS_ERR(copy))
		return ERR_CAST(copy);
	program = program_create(copy, request->nr, for_site);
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
	return program_create(insns, ARRAY_SIZE(insns), false);
}

/* In sites, each of which takes less than this much memory. */
long lwfp_program_weight(const struct lwfp_program *program)
{
	return DIV_ROUND_UP(struct_size(program, insns, program->nr), 256);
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

struct machine {
	u64 top;
	unsigned int depth;
	/* Bit n: the value n below the top depends on memory that could not be read. */
	u64 unknown;
	u64 below[LWFP_FILTER_MAX_DEPTH];
};

/* The moduli keep a mispredicted path inside the array. */
static __always_inline void push(struct machine *m, u64 value)
{
	m->below[m->depth++ % LWFP_FILTER_MAX_DEPTH] = m->top;
	m->top = value;
	m->unknown <<= 1;
}

static __always_inline u64 pop_second(struct machine *m)
{
	return m->below[--m->depth % LWFP_FILTER_MAX_DEPTH];
}

/* "p && *p" is known to be false when p is null. */
static u64 unknown_after(u32 op, u64 unknown, u64 left)
{
	bool decided = !(unknown & 2) && op == (left ? LWFP_OP_LOR : LWFP_OP_LAND);

	return unknown >> 1 | (decided ? 0 : unknown & 1);
}

static __always_inline void compute(struct machine *m, const struct lwfp_filter_insn *insn,
				    struct pt_regs *regs)
{
	u64 left;

	if (insn->op <= LWFP_OP_REG) {
		push(m, insn->op == LWFP_OP_REG ? arch_lwfp_reg(regs, insn->imm) : insn->imm);
	} else if (insn->op <= LWFP_OP_LNOT) {
		m->top = unary(insn, m->top);
	} else {
		left = pop_second(m);
		if (unlikely(m->unknown))
			m->unknown = unknown_after(insn->op, m->unknown, left);
		m->top = binary(insn->op, left, m->top);
	}
}

bool lwfp_filter_run(const struct lwfp_program *filter, struct pt_regs *regs)
{
	struct machine m;

	m.top = 0;
	m.depth = 0;
	m.unknown = 0;
	for (u32 i = 0; i < filter->nr; i++)
		compute(&m, &filter->insns[i], regs);
	return m.top;
}

/* Returns the bytes read, or -EFAULT. A string ends before its NUL, or after @len. */
static int read_memory(struct lwfp_context *context, unsigned long addr, void *buf, int len,
		       bool string)
{
	/* Short steps, as each word of an enclave is dear; and none crosses a page. */
	unsigned int step = string ? 64 : PAGE_SIZE;

	for (int done = 0, part; done < len; done += part, addr += part) {
		part = min_t(int, len - done, step - addr % step);
		if (addr < PAGE_SIZE || context->read(context, addr, buf + done, part))
			return -EFAULT;
		if (string && strnlen(buf + done, part) < part)
			return done + strnlen(buf + done, part);
	}
	return len;
}

static void load(struct machine *m, struct lwfp_context *context, int size)
{
	__le64 value = 0;

	if (!(m->unknown & 1) && read_memory(context, m->top, &value, size, false) < 0)
		m->unknown |= 1;
	m->top = le64_to_cpu(value);
}

static void emit(struct machine *m, const struct lwfp_filter_insn *insn,
		 struct lwfp_context *context)
{
	struct lwfp_hit *hit = context->hit;
	u64 value = m->top, addr = m->top;
	int len = insn->imm;

	if (insn->op == LWFP_OP_EMIT_BYTES) {
		len = min(m->top, insn->imm);
		addr = pop_second(m);
	}
	if (insn->op != LWFP_OP_EMIT && !m->unknown) {
		len = read_memory(context, addr, (void *)hit + context->hit_size, len,
				  insn->op == LWFP_OP_EMIT_STRING);
		m->unknown = len < 0;
		value = (u64)len << 32 | context->hit_size;
		context->hit_size += max(len, 0);
	}
	if (m->unknown)
		hit->faults |= BIT(hit->nr);
	hit->values[hit->nr++] = m->unknown ? 0 : value;
}

/**
 * lwfp_program_run() - run a site's program, and fill @context->hit
 * @program:	the program
 * @cookie:	the site's
 * @context:	the thread
 *
 * Return: zero if the hit counts, -ECANCELED if a condition is false, -EFAULT if
 * one could not be read, or -EAGAIN to run it again where a read may sleep.
 */
int lwfp_program_run(const struct lwfp_program *program, u64 cookie, struct lwfp_context *context)
{
	struct machine m;

	m.top = 0;
	m.depth = 0;
	m.unknown = 0;
	*context->hit = (struct lwfp_hit){ .cookie = cookie };
	context->hit_size = struct_size(context->hit, values, program->nr_values);

	for (u32 i = 0; i < program->nr; i++) {
		const struct lwfp_filter_insn *insn = &program->insns[i];

		if (insn->op <= LWFP_OP_SGE)
			compute(&m, insn, context->regs);
		else if (insn->op == LWFP_OP_LOAD)
			load(&m, context, insn->imm);
		else if (!ends_statement(insn))
			push(&m, context->special(context, insn->op, insn->imm));
		else if (insn->op != LWFP_OP_REQUIRE)
			emit(&m, insn, context);
		else if (m.unknown || !m.top)
			return m.unknown ? -EFAULT : -ECANCELED;

		if (unlikely(context->must_sleep))
			return -EAGAIN;
		if (ends_statement(insn)) {
			m.depth = 0;
			m.unknown = 0;
		}
	}
	return 0;
}
